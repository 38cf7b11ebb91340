import type { ComponentChildren } from "preact";
import { Icon } from "../../parts/Icon";
import { ViewButton } from "../../parts/ViewButton";

/** The request comes last: it cannot start while its sensors are silent, and these steps go once it runs. */
export function FirstSteps({ hasServices }: { hasServices: boolean }) {
  return (
    <>
      <ol class="steps">
        <Step
          number={1}
          done={hasServices}
          title={hasServices ? "Your sensors are registered" : "Register your sensors"}
          text="Any CSV with a row for each sensor will do. You see what it would change before it does."
        >
          <ViewButton view="import" primary={!hasServices}>
            Import a CSV
          </ViewButton>
        </Step>
        <Step
          number={2}
          title="Bring in readings"
          text="Add a broker, then a source that reads a topic of it. Devices that post their readings need neither."
        >
          <ViewButton view="connections" primary={hasServices}>
            Connect a broker
          </ViewButton>
        </Step>
        <Step
          number={3}
          title="Choose who is notified"
          text="Alarms can go to a webhook, a chat, a pager or a mailbox."
        >
          <ViewButton view="connections" query={{ tab: "subscriptions" }}>
            Deliver alarms
          </ViewButton>
        </Step>
        <Step
          number={4}
          title="Say what to detect"
          text="Write a pattern, and when its alarm clears. Eventloom picks the sensors."
        >
          <ViewButton view="new">Write a request</ViewButton>
        </Step>
      </ol>
      <p class="muted">
        To look around first, run <code>eventloom demo</code>. It starts a generated city whose sensors fail.
      </p>
    </>
  );
}

type StepProps = { number: number; done?: boolean; title: string; text: string; children: ComponentChildren };

function Step({ number, done, title, text, children }: StepProps) {
  return (
    <li class="card">
      <span class={`number ${done ? "good" : "accent"}`}>{done ? <Icon name="check" /> : number}</span>
      <h2>{title}</h2>
      <p class="muted">{text}</p>
      <div class="row">{children}</div>
    </li>
  );
}
