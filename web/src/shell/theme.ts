import { useEffect, useState } from "preact/hooks";

type Theme = "light" | "dark";

const KEY = "eventloom.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<(theme: Theme) => void>();

const ofSystem = (): Theme => (prefersDark.matches ? "dark" : "light");

function current(): Theme {
  const chosen = localStorage.getItem(KEY);
  return chosen === "light" || chosen === "dark" ? chosen : ofSystem();
}

function apply(): void {
  document.documentElement.dataset.theme = current();
  for (const listener of listeners) listener(current());
}

prefersDark.addEventListener("change", apply);
apply();

/** Choosing what the system has goes back to following the system. */
export function chooseTheme(theme: Theme): void {
  if (theme === ofSystem()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, theme);
  apply();
}

export function useTheme(): Theme {
  const [theme, setTheme] = useState(current);
  useEffect(() => {
    listeners.add(setTheme);
    return () => void listeners.delete(setTheme);
  }, []);
  return theme;
}

const palettes = new Map<string, string>();

/** A colour of tokens.css, for a canvas. */
export function colour(token: string): string {
  const key = `${document.documentElement.dataset.theme} ${token}`;
  const value =
    palettes.get(key) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${token}`);
  palettes.set(key, value);
  return value;
}
