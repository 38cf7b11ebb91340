import { Fragment } from "preact";
import { requestHref, serviceHref } from "../shell/address";
import { short } from "../words/names";

export function ServiceLink({ id }: { id: string }) {
  return (
    <a class="name" href={serviceHref(id)} title={id}>
      {short(id)}
    </a>
  );
}

export function ServiceLinks({ ids, most = 3 }: { ids: readonly string[]; most?: number }) {
  return (
    <>
      {ids.slice(0, most).map((id, index) => (
        <Fragment key={id}>
          {index > 0 && ", "}
          <ServiceLink id={id} />
        </Fragment>
      ))}
      {ids.length > most && ` and ${ids.length - most} more`}
    </>
  );
}

export function RequestLink({ name, instance }: { name: string; instance?: string | null }) {
  return (
    <a class="name" href={requestHref(name, instance)} title={instance ?? undefined}>
      {name}
      {instance && ` · ${short(instance)}`}
    </a>
  );
}
