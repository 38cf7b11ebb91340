import { type FieldProps, SelectField } from "../../forms/Fields";
import { useBrokers, useMappings } from "./lists";

type Props = Pick<FieldProps<string>, "value" | "onChange">;

export function BrokerPicker(props: Props) {
  const brokers = useBrokers().data;
  return (
    <SelectField<string | undefined>
      required
      label="Broker"
      hint={brokers?.length === 0 && "There is none yet. An administrator can add one under Brokers."}
      options={(brokers ?? []).map(({ name }) => [name, name])}
      value={props.value || undefined}
      onChange={props.onChange}
    />
  );
}

/** `none` names the choice of no mapping. */
export function MappingPicker({
  label,
  none,
  hint,
  ...props
}: Props & { label: string; none: string; hint?: string }) {
  const { mappings = [], built_in = [] } = useMappings().data ?? {};
  const names = new Map([
    ...built_in.map(({ name }) => [name, `${name} (built in)`] as const),
    ...mappings.map(({ name }) => [name, name] as const),
  ]);
  return (
    <SelectField<string | undefined>
      label={label}
      hint={hint}
      options={[[undefined, none], ...names]}
      {...props}
    />
  );
}
