import { Card } from "./Card";
import { Icon } from "./Icon";

type Props = { examples: readonly { title: string; text: string }[]; onChoose: (text: string) => void };

export function ExampleList({ examples, onChoose }: Props) {
  return (
    <Card flush title="Examples">
      <ul class="examples">
        {examples.map(({ title, text }) => (
          <li key={title}>
            <button type="button" onClick={() => onChoose(text)}>
              {title}
              <Icon name="next" />
            </button>
          </li>
        ))}
      </ul>
    </Card>
  );
}
