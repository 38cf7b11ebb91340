import type { ComponentChildren } from "preact";
import { Page } from "../../parts/Page";
import { href } from "../../shell/address";
import { useSession } from "../../shell/session";
import { DescribeButton } from "../service/form/DescribeButton";

const TABS = [
  ["services", "All services", "Every sensor and complex service, and its status."],
  ["import", "Import", "Register sensors from any CSV. Nothing changes until you have seen the dry run."],
  ["set-aside", "Set aside", "The rows that could not be used, each with its reason."],
] as const;

/** The heading and the tabs that the views of services and their inputs share. */
export function ServicesPage({
  tab,
  children,
}: {
  tab: (typeof TABS)[number][0];
  children: ComponentChildren;
}) {
  const [, label, lead] = TABS.find(([view]) => view === tab) ?? TABS[0];
  const { mayOpen } = useSession();
  return (
    <Page
      title={label}
      headline="Services"
      lead={lead}
      actions={tab === "services" && <DescribeButton label="Add a service" />}
    >
      <nav class="tabs" aria-label="Services">
        {TABS.filter(([view]) => mayOpen(view)).map(([view, label]) => (
          <a key={view} href={href(view)} aria-current={view === tab ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      {children}
    </Page>
  );
}
