import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import { useAnswer } from "../../api/useAnswer";
import { PeriodPicker } from "../../history/PeriodPicker";
import { usePeriod } from "../../history/period";
import { Callout } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { DownloadButton } from "../../parts/DownloadButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Page } from "../../parts/Page";
import { Pager } from "../../parts/Pager";
import { Search } from "../../parts/Search";
import { Clock } from "../../parts/Time";
import { amend, offsetOf } from "../../shell/address";
import { amount } from "../../words/numbers";
import { RequestShares, SensorShares } from "./Shares";

const PAGE = 25;

export function ReportView({ query }: { query: URLSearchParams }) {
  const chosen = usePeriod(query, "1d");
  const { period } = chosen;
  const q = query.get("q") ?? "";
  const offset = offsetOf(query, "row");
  const ofRequests = query.get("of") === "requests";
  // One reply has a page of both lists.
  const ask = useCallback(
    async (signal: AbortSignal) => ({
      asked: period,
      ...(await answer(
        api.GET("/api/v1/report", { params: { query: { ...period, q, offset, limit: PAGE } }, signal }),
      )),
    }),
    [period, q, offset],
  );
  const read = useAnswer(ask);
  const report = read.data;
  const csv = () =>
    answer(
      api.GET("/api/v1/report", { params: { query: { ...period, q, format: "csv" } }, parseAs: "blob" }),
    );
  const tab = (label: string, count?: number) =>
    count === undefined ? label : `${label} (${amount(count)})`;
  return (
    <Page
      title="Uptime report"
      lead="Each sensor's uptime and completeness, and each request's time within its bounds. The worst come first."
    >
      <PeriodPicker chosen={chosen} />
      <div class="row">
        <Choice
          label="Report on"
          options={[
            ["sensors", tab("Sensors", report?.total_services)],
            ["requests", tab("Requests", report?.total_requests)],
          ]}
          value={ofRequests ? "requests" : "sensors"}
          onChoose={(of) => amend({ of, row: null })}
        />
        <Search label="Search by name" value={q} onSearch={(q) => amend({ q, row: null })} />
      </div>
      {report && Date.parse(report.from) > Date.parse(report.asked.from) && (
        <Callout tone="warn" title="The report covers less than the period.">
          Nothing is kept from before <Clock time={report.from} />.
        </Callout>
      )}
      <Card
        flush
        title={ofRequests ? "Requests" : "Sensors"}
        note={
          report && (
            <>
              from <Clock time={report.from} /> to <Clock time={report.to} />
            </>
          )
        }
        stale={report && read.stale}
        actions={<DownloadButton file="uptime-report.csv" content={csv} />}
      >
        <Loaded from={read}>
          {({ from, services, requests, total_services, total_requests }) => {
            const total = ofRequests ? total_requests : total_services;
            const what = ofRequests ? "request" : "sensor";
            if (total === 0)
              return (
                <Empty icon="report" title={q ? `No ${what} has such a name` : `No ${what} to report on`} />
              );
            return (
              <>
                {ofRequests ? (
                  <RequestShares rows={requests} />
                ) : (
                  <SensorShares rows={services} from={from} />
                )}
                <Pager offset={offset} size={PAGE} total={total} onMove={(row) => amend({ row })} />
              </>
            );
          }}
        </Loaded>
      </Card>
      <p class="muted small">
        {ofRequests
          ? "Each percentage is of the total time of all the request's instances."
          : "Uptime is the time in which a sensor was not down, faulty or silent for too long. Completeness is the share of its readings that came, and is unknown unless it declares a period."}
      </p>
    </Page>
  );
}
