import type { Service } from "../../api/types";
import { Highlighted } from "../../editor/Code";
import { Card } from "../../parts/Card";
import { Facts } from "../../parts/Facts";
import { short } from "../../words/names";
import { unitText } from "../../words/units";
import { observations } from "./observations";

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

function observed(service: Service): string[] {
  return observations(service).map(({ property, unit }) => {
    const spelt = unit && unitText(unit);
    return `${short(property)}${spelt ? ` (${spelt})` : ""}`;
  });
}
