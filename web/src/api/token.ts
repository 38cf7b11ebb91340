const KEY = "eventloom.token";

/** The token lasts as long as the tab. It never goes into an address or a cookie. */
export function token(): string | null {
  return sessionStorage.getItem(KEY);
}

export function keepToken(secret: string | null): void {
  if (secret === null) sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, secret);
}
