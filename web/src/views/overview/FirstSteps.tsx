import { Icon } from "../../parts/Icon";
import { ViewButton } from "../../parts/ViewButton";

export function FirstSteps({ hasServices }: { hasServices: boolean }) {
  return (
    <>
      <ol class="steps">
        <li class="card">
          <span class={`number ${hasServices ? "good" : "accent"}`}>
            {hasServices ? <Icon name="check" /> : 1}
          </span>
          <h2>{hasServices ? "Your sensors are registered" : "Register your sensors"}</h2>
          <p class="muted">
            Any CSV with a row for each sensor will do. You see what it would change before it does.
          </p>
          <div class="row">
            <ViewButton view="import" primary={!hasServices}>
              Import a CSV
            </ViewButton>
          </div>
        </li>
        <li class="card">
          <span class="number accent">2</span>
          <h2>Say what to detect</h2>
          <p class="muted">Write a pattern, and how good the answer must be. Eventloom picks the sensors.</p>
          <div class="row">
            <ViewButton view="new" primary={hasServices}>
              Write a request
            </ViewButton>
          </div>
        </li>
        <li class="card">
          <span class="number accent">3</span>
          <h2>Send readings</h2>
          <p class="muted">Have your devices post them, or connect a broker. You can try a message first.</p>
          <div class="row">
            <ViewButton view="mappings">Preview a message</ViewButton>
          </div>
        </li>
      </ol>
      <p class="muted">
        To look around first, run <code>eventloom demo</code>. It starts a generated city whose sensors fail.
      </p>
    </>
  );
}
