// Short names for parts of the generated schema. No shape is written out here.

import type { components, paths } from "./schema";

type Json<Operation> = Operation extends {
  responses: { 200: { content: { "application/json": infer Body } } };
}
  ? Body
  : never;
/** The dashboard never asks for CloudEvents, so its pages hold none. */
export type Plain<Body> = Body extends { next: string; missed: number }
  ? {
      [Field in keyof Body]: Body[Field] extends (infer Entry)[]
        ? Exclude<Entry, Schemas["CloudEvent"]>[]
        : Body[Field];
    }
  : Body;
type Got<Path extends keyof paths> = Plain<Json<paths[Path]["get"]>>;
type Posted<Path extends keyof paths> = Json<paths[Path]["post"]>;
type Schemas = components["schemas"];

export type Problem = Schemas["Problem"];
export type Branch = Schemas["Branch"];
export type Comparison = Schemas["Comparison"];
export type Explanation = Schemas["Explanation"];
export type Match = Schemas["Match"];
export type Mode = Schemas["ServiceMode"];
export type PlanChange = Schemas["PlanChange"];
export type Reason = Schemas["Reason"];
export type Scalar = Schemas["Scalar"];

export type Identity = Got<"/">;
export type Overview = Got<"/api/v1/overview">;
export type Concern = Overview["attention"][number];
export type Sample = Overview["history"][number];
export type News = Got<"/api/v1/notices">["notices"][number];
export type Alarm = Got<"/api/v1/alarms">["alarms"][number];
export type Silence = Schemas["Silence"];
export type Listing = Got<"/api/v1/directory">["services"][number];
export type Service = Got<"/api/v1/services/{id}">;
export type Live = NonNullable<Service["live"]>;
export type Reading = Got<"/api/v1/services/{id}/readings">["readings"][number];
export type RequestSummary = Got<"/api/v1/requests">["requests"][number];
export type RequestDetails = Got<"/api/v1/requests/{name}">;
export type Instance = RequestDetails["instances"][number];
export type History = Got<"/api/v1/requests/{name}/history">;
export type Bound = History["bounds"][number];
export type Report = Got<"/api/v1/report">;
export type Hierarchy = Got<"/api/v1/hierarchy">;
export type Demo = Got<"/api/v1/demo">;
export type Trial = Posted<"/api/v1/trials">;
export type Tried = Trial["requests"][number];
export type ImportReport = Posted<"/api/v1/imports">;
export type Preview = Posted<"/api/v1/events/preview">;
export type Broker = Schemas["Broker"];
export type BrokerStatus = Schemas["BrokerStatus"];
export type Source = Schemas["Source"];
export type SourceStatus = Schemas["SourceStatus"];
export type Mapping = Schemas["Mapping"];
export type Subscription = Schemas["Subscription"];
export type SubscriptionStatus = Schemas["SubscriptionStatus"];
export type Setting = Schemas["Setting"];
export type ConnectionTest = Schemas["ConnectionTest"];
export type ObservationDetails = Schemas["ObservationDetails"];
export type SetAside = Schemas["SetAside"];
export type Counts = Schemas["Counts"];
export type Cluster = Got<"/api/v1/cluster">;
export type ClusterNode = Cluster["nodes"][number];
export type Load = Got<"/api/v1/load">;
export type Escalation = Load["escalations"][number];
export type Order = paths["/api/v1/escalations"]["post"]["requestBody"]["content"]["application/json"];
