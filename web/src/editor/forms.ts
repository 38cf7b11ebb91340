// What the editor offers of the request language. Square brackets mark the parts to fill in.

type Form = readonly [template: string, help: string];

export const FUNCTIONS: Form[] = [
  ["all([a], [b]) within [1m]", "all of these, in any order"],
  ["any([a], [b])", "one of these"],
  ["atleast([2], [a], [b], [c]) within [1m]", "at least N of these"],
  ["seq([a], [b]) within [1m]", "one after another"],
  ["repeat([3], [a]) within [1m]", "the same pattern N times"],
  ["prev([signal])", "the previous reading"],
  ["avg([signal] [over 5m])", "mean of the readings"],
  ["min([signal] [over 5m])", "lowest reading in a window"],
  ["max([signal] [over 5m])", "highest reading in a window"],
  ["sum([signal] [over 5m])", "total of the readings"],
  ["count([signal] [over 5m])", "number of readings"],
  ["median([signal] [over 5m])", "middle reading"],
  ["variance([signal] [over 5m])", "variance of the readings"],
  ["stddev([signal] [over 5m])", "standard deviation"],
  ["cov([a], [b] [over 1h])", "covariance of two signals"],
  ["corr([a], [b] [over 1h])", "correlation of two signals"],
  ["increase([counter] [per 1d])", "how much a counter rose"],
  ["rate([counter] [over 5m])", "a counter's rise per second"],
  ["first([signal] [per 1d])", "first reading in a window"],
  ["last([signal] [per 1d])", "last reading in a window"],
  ["percentile([95], [signal] [over 1h])", "percentile of the readings"],
  ["integral([signal] [per 1d])", "value times time, as kW to kWh"],
  ["twavg([signal] [per 1h])", "mean weighted by time"],
  ["duration([test] [per 1d])", "seconds in which a test held"],
  ["coverage([signal] [per 1d])", "share of the time with a value"],
  ["silent([signal])", "whether its readings have stopped"],
  ['during("[mon-fri] [08:00-18:00]")', "whether the time is within these days and hours"],
  ["abs([x])", "absolute value"],
  ["min([a], [b])", "lowest of several values"],
  ["max([a], [b])", "highest of several values"],
  ["round([x])", "nearest whole number"],
  ["floor([x])", "rounded down"],
  ["sqrt([x])", "square root"],
  ["ln([x])", "natural logarithm"],
  ["pow([x], [n])", "x to the power of n"],
  ["mod([x], [n])", "remainder of x divided by n"],
  ["bit([x], [n])", "bit n of a status word"],
  ["if([test], [a], [b])", "a if the test holds, or else b"],
];

export const PHRASES: Form[] = [
  ["clear", "end the alarm when the test turns false"],
  ["clear after [10m]", "end the alarm after a time with no match"],
  ["clear when [pattern]", "end the alarm when another pattern matches"],
  ['summary "[text]"', "what the alarm says, as a template"],
  ["remind every [30m]", "repeat the alarm until it is acknowledged"],
  ["combine median", "read the median of all equivalent sensors"],
  ["combine auto", "read one, three or five sensors, as the bounds need"],
  ["since start of [1d]", "the day, week (1w) or month (1mo) so far"],
];

export const firstWord = (template: string) => template.replace(/[ (].*/, "");
