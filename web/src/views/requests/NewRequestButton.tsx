import { Icon } from "../../parts/Icon";
import { href } from "../../shell/address";
import { useSession } from "../../shell/session";

export function NewRequestButton() {
  if (!useSession().mayOpen("new")) return null;
  return (
    <a class="button primary" href={href("new")}>
      <Icon name="plus" />
      New request
    </a>
  );
}
