import { href } from "../shell/address";
import { Empty } from "./Empty";
import { Page } from "./Page";

export function Missing({ what, name, list }: { what: string; name: string; list: string }) {
  return (
    <Page title={name}>
      <div class="card">
        <Empty
          icon="search"
          title={`There is no such ${what}`}
          actions={
            <a class="button" href={href(list)}>
              See all {list}
            </a>
          }
        >
          It may have been deleted, or your token may not cover it.
        </Empty>
      </div>
    </Page>
  );
}
