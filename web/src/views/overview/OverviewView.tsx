import { Trend } from "../../chart/Trend";
import { CityControls } from "../../demo/CityControls";
import { useDemo } from "../../demo/useDemo";
import { MapCard } from "../../map/MapCard";
import { Page } from "../../parts/Page";
import { Mark } from "../../parts/State";
import { useOverview } from "../../shell/session";
import { amount, duration, percent } from "../../words/numbers";
import { NewRequestButton } from "../requests/NewRequestButton";
import { Activity } from "./Activity";
import { Attention } from "./Attention";
import { FirstSteps } from "./FirstSteps";
import { verdict } from "./verdict";
import "./overview.css";

const TREND_SAMPLES = 300;

export function OverviewView() {
  const overview = useOverview();
  const demo = useDemo();
  const { state, headline, lead, services, requests } = verdict(overview);
  const samples = overview.history.slice(-TREND_SAMPLES);
  return (
    <Page
      title="Overview"
      headline={headline}
      lead={lead}
      badge={
        state && (
          <span class="verdict">
            <Mark of={state} />
          </span>
        )
      }
      actions={requests > 0 && <NewRequestButton />}
    >
      {demo && <CityControls demo={demo} />}
      {requests === 0 && <FirstSteps hasServices={services > 0} />}
      {(services > 0 || overview.attention.length > 0) && (
        <div class="overview">
          <Attention />
          <MapCard />
          <Activity />
        </div>
      )}
      {samples.length > 0 && services > 0 && (
        <div class="trends">
          <Trend
            title="Readings"
            unit="a second"
            samples={samples}
            pick={(sample) => sample.readings}
            format={amount}
          />
          <Trend
            title="Matches"
            unit="a second"
            samples={samples}
            pick={(sample) => sample.matches}
            format={amount}
          />
          <Trend
            title="Latency"
            unit="from arrival to disk"
            samples={samples}
            pick={(sample) => sample.latency_ms}
            format={duration}
          />
          <Trend
            title="Load"
            unit="of the time busy"
            samples={samples}
            pick={(sample) => sample.load}
            format={percent}
          />
        </div>
      )}
    </Page>
  );
}
