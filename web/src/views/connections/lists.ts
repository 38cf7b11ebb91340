import { answer, api } from "../../api/client";
import { usePoll } from "../../api/usePoll";

const brokers = async (signal: AbortSignal) => (await answer(api.GET("/api/v1/brokers", { signal }))).brokers;
const sources = async (signal: AbortSignal) => (await answer(api.GET("/api/v1/sources", { signal }))).sources;
const mappings = (signal: AbortSignal) => answer(api.GET("/api/v1/mappings", { signal }));
const subscriptions = async (signal: AbortSignal) =>
  (await answer(api.GET("/api/v1/subscriptions", { signal }))).subscriptions;

export const useBrokers = () => usePoll(brokers, 5000);
export const useSources = () => usePoll(sources);
export const useMappings = () => usePoll(mappings, 5000);
export const useSubscriptions = () => usePoll(subscriptions);
