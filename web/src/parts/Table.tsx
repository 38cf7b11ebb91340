import { type ComponentChildren, Fragment } from "preact";
import { Icon } from "./Icon";
import { Scroller } from "./Scroller";

export type Column<Row> = {
  title: string;
  cell: (row: Row) => ComponentChildren;
  number?: boolean;
  /** Left out on a narrow screen. */
  wide?: boolean;
};

type Props<Row> = {
  label: string;
  rows: readonly Row[];
  columns: readonly (Column<Row> | false)[];
  keyOf: (row: Row, index: number) => string | number;
  /** Makes the first cell a button that shows more under its row. */
  details?: {
    open: string | number | null;
    onOpen: (row: Row | null) => void;
    show: (row: Row) => ComponentChildren;
  };
};

export function Table<Row>({ label, rows, keyOf, details, ...props }: Props<Row>) {
  const columns = props.columns.filter((column) => column !== false);
  const classes = columns.map(({ number, wide }) => `${number ? "number" : ""} ${wide ? "wide" : ""}`);
  return (
    <Scroller label={label}>
      <table>
        <thead>
          <tr>
            {columns.map(({ title }, at) => (
              <th key={title} scope="col" class={classes[at]}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => {
            const key = keyOf(row, index);
            const open = details?.open === key;
            return (
              <Fragment key={key}>
                <tr>
                  {columns.map(({ title, cell }, at) => (
                    <td key={title} class={classes[at]}>
                      {details && at === 0 ? (
                        <button
                          type="button"
                          class="expander"
                          aria-expanded={open}
                          onClick={() => details.onOpen(open ? null : row)}
                        >
                          <Icon name="next" />
                          {cell(row)}
                        </button>
                      ) : (
                        cell(row)
                      )}
                    </td>
                  ))}
                </tr>
                {open && (
                  <tr class="opened">
                    <td colSpan={columns.length}>{details.show(row)}</td>
                  </tr>
                )}
              </Fragment>
            );
          })}
        </tbody>
      </table>
    </Scroller>
  );
}
