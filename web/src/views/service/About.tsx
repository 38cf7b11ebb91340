import type { Service } from "../../api/types";
import { Highlighted } from "../../editor/Code";
import { Card } from "../../parts/Card";
import { Facts } from "../../parts/Facts";
import { short } from "../../words/names";
import { unitText } from "../../words/units";

export function About({ service }: { service: Service }) {
  const points = [service.location ?? []].flat(2).map((degrees) => degrees.toFixed(4));
  return (
    <Card title="Description">
      <Facts
        of={[
          ["Id", short(service.id) !== service.id && service.id],
          ["Observes", observed(service).join(", ")],
          [
            "Pattern",
            service.pattern && (
              <code>
                <Highlighted text={service.pattern} />
              </code>
            ),
          ],
          ["Feature", service.feature && short(service.feature)],
          ["Class", [service.class ?? []].flat().map(short).join(", ")],
          ["Location", points.slice(0, 2).join(", ")],
          ["Ends at", points.slice(2).join(", ")],
          ["Period", service.period],
          ["Silent after", service.silent_after ?? (service.period && "three periods")],
          ["Reference", service.reference && "yes"],
        ]}
      />
    </Card>
  );
}

function observed({ observes }: Service): string[] {
  if (!observes || typeof observes === "string") return observes ? [short(observes)] : [];
  return Object.entries(observes).map(([key, item]) => {
    if (typeof item === "string") return short(Array.isArray(observes) ? item : key);
    const unit = item.unit && unitText(item.unit);
    return `${short(item.property ?? key)}${unit ? ` (${unit})` : ""}`;
  });
}
