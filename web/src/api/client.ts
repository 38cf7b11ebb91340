import createClient from "openapi-fetch";
import type { paths } from "./schema";
import { token } from "./token";
import type { Plain, Problem } from "./types";

/** Addresses are relative to the page, so that a proxy may put the server under any path. */
export const api = createClient<paths, `application/${string}json`>({
  baseUrl: new URL(".", location.href).href,
});

api.use({
  onRequest({ request }) {
    const secret = token();
    if (secret && !request.headers.has("Authorization"))
      request.headers.set("Authorization", `Bearer ${secret}`);
  },
});

/** Why a call gave no answer. The status is 0 if the server was not reached. */
export class Failure extends Error {
  constructor(readonly problem: Pick<Problem, "status" | "detail" | "remedy" | "line" | "column">) {
    super(problem.detail);
  }

  static of(error: unknown): Failure {
    if (error instanceof Failure) return error;
    const remedy = "check that it is running, and try again";
    return new Failure({ status: 0, detail: "the server did not answer", remedy });
  }
}

type Outcome<Data> = { data?: Data; error?: Problem | string; response: Response };

/** The body of a successful reply. Any other reply is thrown as a `Failure`. */
export async function answer<Data>(call: Promise<Outcome<Data>>): Promise<Plain<Data>> {
  const { data, error, response } = await call;
  if (response.ok) return data as Plain<Data>;
  if (typeof error === "object" && error.detail) throw new Failure(error);
  // Only something between us and the server answers without a problem document.
  const { status } = response;
  throw new Failure({
    status,
    detail: `a proxy answered ${status}`,
    remedy: "check that it reaches the server",
  });
}

/** Options that send a body as it is. A file keeps its bytes, so the server can work out its encoding. */
export function verbatim(content: string | Blob, type: string) {
  return { body: "", bodySerializer: () => content, headers: { "Content-Type": type } };
}
