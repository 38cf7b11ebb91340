import type { ComponentChildren } from "preact";
import { useSession } from "../shell/session";
import { Empty } from "./Empty";

type Props = { operator?: boolean; unlimited?: boolean; children: ComponentChildren };

/** Says which token is needed, in place of something that the server would refuse. */
export function Restricted({ operator, unlimited, children }: Props) {
  const { mayOperate, limited } = useSession();
  if ((mayOperate || !operator) && !(limited && unlimited)) return <>{children}</>;
  return (
    <div class="card">
      <Empty icon="lock" title="Your token does not cover this">
        Sign out, and sign in with {operator ? "an operator's token" : "a token"}
        {unlimited && " that is not limited to some streams"}.
      </Empty>
    </div>
  );
}
