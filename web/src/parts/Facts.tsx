import { type ComponentChildren, Fragment } from "preact";

type Props = { of: readonly (readonly [string, ComponentChildren])[] };

const given = ({ of }: Props) => of.filter(([, value]) => value != null && value !== false && value !== "");

/** Names and values, one under another. Those with no value are left out. */
export function Facts(props: Props) {
  return (
    <dl class="facts">
      {given(props).map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** The same in a row, with the values to the fore. */
export function Figures(props: Props) {
  return (
    <dl class="figures">
      {given(props).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
