import { amend } from "../../shell/address";
import { MappingBench } from "./MappingBench";
import { MappingPicker } from "./Pickers";

export function Mappings({ query }: { query: URLSearchParams }) {
  const name = query.get("name") ?? "";
  return (
    <>
      <div class="row">
        <MappingPicker
          label="Stored mapping"
          none="A new one"
          value={name}
          onChange={(name) => amend({ name })}
        />
      </div>
      <MappingBench key={name} chosen={name} />
    </>
  );
}
