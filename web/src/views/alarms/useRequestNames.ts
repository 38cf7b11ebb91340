import { answer, api } from "../../api/client";
import { useAnswer } from "../../api/useAnswer";
import { useSession } from "../../shell/session";

const ask = (signal: AbortSignal) =>
  answer(api.GET("/api/v1/requests", { params: { query: { brief: true } }, signal }));

/** The requests whose alarms the token covers. It may cover the alarms of one that it cannot list. */
export function useRequestNames(chosen?: string): string[] {
  const { caller, covers } = useSession();
  const listed = useAnswer(ask).data?.requests.map(({ name }) => name) ?? [];
  const named = (caller?.streams ?? []).flatMap((stream) => /^alarms\/([^*]+)$/.exec(stream)?.[1] ?? []);
  const names = [...listed, ...named].filter((name) => covers(`alarms/${name}`));
  return [...new Set(chosen ? [...names, chosen] : names)].sort();
}
