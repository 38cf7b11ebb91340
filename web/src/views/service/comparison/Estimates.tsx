import type { Comparison } from "../../../api/types";
import { Figures } from "../../../parts/Facts";
import { ServiceLink } from "../../../parts/Links";
import { age, amount, duration, scalar, significant } from "../../../words/numbers";
import { estimated, measured } from "../../../words/units";
import { correlationText } from "./words";

/** What comparing has measured. With a fit, the error is the calibration's. */
export function Estimates({ of: comparison }: { of: Comparison }) {
  const { reference, calibration, tolerance, measured_period_ms: period, filled_readings, unit } = comparison;
  return (
    <Figures
      of={[
        ["Tolerance", tolerance !== null && `±${estimated(tolerance, unit)}`],
        ["Correlation with the reference", reference && correlationText(reference)],
        ["Error", reference && calibration?.error == null && estimated(reference.error, unit)],
        ["Measured period", period !== null && duration(period)],
        ["Readings filled in", amount(filled_readings)],
      ]}
    />
  );
}

export function Calibration({ of: comparison }: { of: Comparison }) {
  const { calibration, reference, unit } = comparison;
  if (!calibration) return null;
  const { gain, offset, error, age_ms } = calibration;
  return (
    <section class="stack tight" aria-label={`Calibration of ${comparison.field}`}>
      <h3>Calibration</h3>
      {gain === null || offset === null ? (
        <p class="muted small">Its values are taken as they are sent. {whyNoFit(comparison)}</p>
      ) : (
        <>
          <Figures
            of={[
              ["Gain", scalar(significant(gain, 4))],
              ["Offset", measured(significant(offset, 4), unit ?? undefined)],
              ["Error", error !== null && estimated(error, unit)],
              ["Age", age_ms !== null && age(age_ms)],
            ]}
          />
          <p class="muted small">
            A value is the raw one times the gain, plus the offset. The error is a standard deviation, and the
            age is the time since the last check against{" "}
            {reference ? <ServiceLink id={reference.service} /> : "the reference"}.
          </p>
        </>
      )}
    </section>
  );
}

function whyNoFit({ reference, equivalents, calibration }: Comparison): string {
  if (reference?.finding === "useless") return "No gain and offset fit a sensor that is useless.";
  if (reference?.finding === "follows")
    return calibration?.fits.length ? "Its earlier calibration has ended." : "It needs no correction so far.";
  if (!equivalents.some((one) => one.reference))
    return "There is nothing to calibrate it against: register an equivalent service as a reference.";
  return "It is waiting for enough pairs of readings with the reference, over which the signal varies. Until then, requests read the reference.";
}
