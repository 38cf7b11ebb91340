/** By code: the size of a degree in kelvins, and the scale's value at 0 °C. */
const TEMPERATURES = new Map<string, [number, number]>([
  ["Cel", [1, 0]],
  ["K", [1, 273.15]],
  ["[degF]", [5 / 9, 32]],
]);

/** Undefined if the units differ and are no temperatures, as the API does not convert readings. */
export function converter(from?: string, to?: string): ((value: number) => number) | undefined {
  if (!from || !to || from === to) return (value) => value;
  const [source, target] = [TEMPERATURES.get(from), TEMPERATURES.get(to)];
  return source && target && ((value) => ((value - source[1]) * source[0]) / target[0] + target[1]);
}
