import { Empty } from "../parts/Empty";
import { Page } from "../parts/Page";
import { AlarmsView } from "../views/alarms/AlarmsView";
import { ClusterView } from "../views/cluster/ClusterView";
import { ComposeView, EditView } from "../views/compose/ComposeView";
import { ConnectionsView } from "../views/connections/ConnectionsView";
import { HierarchyView } from "../views/hierarchy/HierarchyView";
import { ImportView } from "../views/import/ImportView";
import { LoadView } from "../views/load/LoadView";
import { OverviewView } from "../views/overview/OverviewView";
import { ReportView } from "../views/report/ReportView";
import { RequestView } from "../views/request/RequestView";
import { RequestsView } from "../views/requests/RequestsView";
import { ServiceView } from "../views/service/ServiceView";
import { ServicesView } from "../views/services/ServicesView";
import { SetAsideView } from "../views/set-aside/SetAsideView";
import { SparqlView } from "../views/sparql/SparqlView";
import { type Address, href } from "./address";

export function View({ address: { view, subject, query } }: { address: Address }) {
  switch (view) {
    case "":
      return <OverviewView />;
    case "alarms":
      return <AlarmsView query={query} />;
    case "requests":
      return subject ? <RequestView name={subject} query={query} /> : <RequestsView query={query} />;
    case "new":
      return <ComposeView query={query} />;
    case "edit":
      return subject ? <EditView name={subject} query={query} /> : <ComposeView query={query} />;
    case "services":
      return subject ? <ServiceView id={subject} /> : <ServicesView query={query} />;
    case "import":
      return <ImportView />;
    case "connections":
      return <ConnectionsView tab={query.get("tab")} query={query} />;
    case "mappings":
      return <ConnectionsView tab="mappings" query={query} />;
    case "set-aside":
      return <SetAsideView query={query} />;
    case "hierarchy":
      return <HierarchyView query={query} />;
    case "report":
      return <ReportView query={query} />;
    case "load":
      return <LoadView />;
    case "cluster":
      return <ClusterView query={query} />;
    case "sparql":
      return <SparqlView query={query} />;
    default:
      return (
        <Page title="No such page">
          <Empty
            icon="search"
            title="Nothing is at this address"
            actions={
              <a class="button" href={href("")}>
                Go to the overview
              </a>
            }
          >
            Check that the whole link was copied.
          </Empty>
        </Page>
      );
  }
}
