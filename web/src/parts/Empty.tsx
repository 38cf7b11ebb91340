import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./Icon";

type Props = { icon?: IconName; title: string; actions?: ComponentChildren; children?: ComponentChildren };

/** Says that there is nothing, and what to do about it. */
export function Empty({ icon, title, actions, children }: Props) {
  return (
    <div class="empty">
      {icon && <Icon name={icon} />}
      <strong>{title}</strong>
      {children && <p class="muted small">{children}</p>}
      {actions && <div class="row">{actions}</div>}
    </div>
  );
}
