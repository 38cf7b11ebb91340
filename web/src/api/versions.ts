// Conditional writes, so that one editor does not overwrite another's change.

import { answer, Failure } from "./client";

type Call<Data> = Parameters<typeof answer<Data>>[0];

/** A definition, with the `ETag` that it had when it was read or written. */
export type Versioned<Data> = { data: Data; version: string };

/** Like `answer`, for a GET or PUT of one definition. */
export async function versioned<Data>(call: Call<Data>) {
  const data = await answer(call);
  // If a proxy strips the tag, a write can still insist that the definition exists.
  return { data, version: (await call).response.headers.get("ETag") ?? "*" };
}

/** Like `versioned`, but null if there is no such definition. */
export async function versionedIfAny<Data>(call: Call<Data>) {
  return (await call).response.status === 404 ? null : versioned(call);
}

/** Headers with which a write replaces only that version or, given null, only creates. */
export function onlyOver(version: string | null): Record<string, string> {
  return version === null ? { "If-None-Match": "*" } : { "If-Match": version };
}

/** Whether a write was refused because the definition was changed, deleted or created meanwhile. */
export function isConflict(error: unknown): boolean {
  return error instanceof Failure && error.problem.status === 412;
}
