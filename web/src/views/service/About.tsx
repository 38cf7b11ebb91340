import type { Service } from "../../api/types";
import { Highlighted } from "../../editor/Code";
import { Card } from "../../parts/Card";
import { Facts } from "../../parts/Facts";

export function About({ service }: { service: Service }) {
  const points = [service.location ?? []].flat(2).map((degrees) => degrees.toFixed(4));
  return (
    <Card title="Description">
      <Facts
        of={[
          ["Observes", observed(service).join(", ")],
          [
            "Pattern",
            service.pattern && (
              <code>
                <Highlighted text={service.pattern} />
              </code>
            ),
          ],
          ["Feature", service.feature],
          ["Class", [service.class ?? []].flat().join(", ")],
          ["Location", points.slice(0, 2).join(", ")],
          ["Ends at", points.slice(2).join(", ")],
          ["Period", service.period],
          ["Reference", service.reference && "yes"],
        ]}
      />
    </Card>
  );
}

function observed({ observes }: Service): string[] {
  if (!observes || typeof observes === "string") return observes ? [observes] : [];
  return Object.entries(observes).map(([key, item]) => {
    if (typeof item === "string") return Array.isArray(observes) ? item : key;
    return `${item.property ?? key}${item.unit ? ` (${item.unit})` : ""}`;
  });
}
