import { useDirectory } from "../../api/useDirectory";
import { countUnheard } from "../../api/useStatuses";
import { Trend } from "../../chart/Trend";
import { CityControls } from "../../demo/CityControls";
import { useDemo } from "../../demo/useDemo";
import { MapCard } from "../../map/MapCard";
import { Page } from "../../parts/Page";
import { Mark } from "../../parts/State";
import { amount, duration, percent } from "../../words/numbers";
import { NewRequestButton } from "../requests/NewRequestButton";
import { Activity } from "./Activity";
import { Attention } from "./Attention";
import { FirstSteps } from "./FirstSteps";
import { useSituation } from "./useSituation";
import { isNew, lead, total, verdict } from "./verdict";
import "./overview.css";

const TREND_SAMPLES = 300;

export function OverviewView() {
  const situation = useSituation();
  const { overview } = situation;
  const directory = useDirectory();
  const demo = useDemo();
  const { state, headline } = verdict(situation);
  const services = total(overview.services);
  const samples = overview.history.slice(-TREND_SAMPLES);
  return (
    <Page
      title="Overview"
      headline={headline}
      lead={lead(situation, directory.data && countUnheard(directory.data))}
      badge={
        state && (
          <span class="verdict">
            <Mark of={state} />
          </span>
        )
      }
      actions={!isNew(overview) && <NewRequestButton />}
    >
      {demo && <CityControls demo={demo} />}
      {isNew(overview) && <FirstSteps hasServices={services > 0} />}
      {(services > 0 || overview.attention.length > 0 || overview.hidden.length > 0) && (
        <div class="overview">
          <Attention situation={situation} />
          <MapCard from={directory} />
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
