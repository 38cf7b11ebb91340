import { Icon, type IconName } from "../parts/Icon";
import { href } from "./address";
import { AlarmCount, Health } from "./Health";
import logo from "./logo.svg";
import { useSession } from "./session";
import { chooseTheme, useTheme } from "./theme";

const SECTIONS: { label: string; icon: IconName; view: string; holds?: string[] }[] = [
  { label: "Overview", icon: "overview", view: "" },
  { label: "Alarms", icon: "alarm", view: "alarms" },
  { label: "Requests", icon: "request", view: "requests", holds: ["new", "edit"] },
  { label: "Services", icon: "service", view: "services", holds: ["import", "set-aside"] },
  { label: "Connections", icon: "plug", view: "connections", holds: ["mappings"] },
  { label: "Hierarchy", icon: "hierarchy", view: "hierarchy" },
  { label: "Report", icon: "report", view: "report" },
  { label: "Load", icon: "load", view: "load" },
  { label: "Cluster", icon: "cluster", view: "cluster" },
  { label: "SPARQL", icon: "console", view: "sparql" },
];

export function Sidebar({ view, onSignOut }: { view: string; onSignOut: () => void }) {
  const { caller, version, cluster, mayOpen } = useSession();
  const other = useTheme() === "dark" ? "light" : "dark";
  return (
    <header class="sidebar">
      <a class="brand" href={href("")}>
        <img src={logo} alt="" width={26} height={26} />
        Eventloom
      </a>
      <nav aria-label="Views">
        {SECTIONS.filter((section) => mayOpen(section.view) && (cluster || section.view !== "cluster")).map(
          (section) => (
            <a
              key={section.view}
              href={href(section.view)}
              aria-current={section.view === view || section.holds?.includes(view) ? "page" : undefined}
            >
              <Icon name={section.icon} />
              {section.label}
              {section.view === "alarms" && <AlarmCount />}
            </a>
          ),
        )}
      </nav>
      <div class="standing">
        {caller?.name && (
          <div class="row spread">
            <span class="caller clip small">
              {caller.name} <span class="muted">· {caller.role}</span>
            </span>
            <button
              type="button"
              class="button quiet"
              aria-label="Sign out"
              title="Sign out"
              onClick={onSignOut}
            >
              <Icon name="leave" />
            </button>
          </div>
        )}
        <div class="row spread">
          <Health />
          <button
            type="button"
            class="button quiet"
            aria-label={`Use the ${other} theme`}
            title={`Use the ${other} theme`}
            onClick={() => chooseTheme(other)}
          >
            <Icon name={other} />
          </button>
        </div>
        <p class="about">
          {version} · <a href="openapi.json">API</a> · <a href="assets/licenses.txt">Licences</a>
        </p>
      </div>
    </header>
  );
}
