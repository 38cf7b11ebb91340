import { answer, api } from "../../api/client";
import type { Broker } from "../../api/types";
import { versionedIfAny } from "../../api/versions";
import type { Definition } from "../../forms/DefinitionDialog";
import {
  binder,
  CheckField,
  type Editing,
  More,
  NumberField,
  SelectField,
  TextField,
} from "../../forms/Fields";

type Draft = Partial<Broker> & { has_password?: boolean };

export const BROKER: Definition<Draft> = {
  noun: "broker",
  blank: {},
  labels: {
    url: "Address",
    username: "User name",
    client_id: "Client id",
    version: "MQTT version",
    queue_size: "Queue size",
  },
  async read(name) {
    const found = await versionedIfAny(api.GET("/api/v1/brokers/{name}", { params: { path: { name } } }));
    if (!found) return null;
    const { name: _name, protocol: _protocol, configured: _configured, ...data } = found.data;
    return { ...found, data };
  },
  write: (name, { has_password: _, url = "", ...rest }, headers) =>
    answer(
      api.PUT("/api/v1/brokers/{name}", {
        params: { path: { name } },
        headers,
        body: { url: url.trim(), ...rest },
      }),
    ),
  Form: BrokerForm,
};

export function testBroker(name: string) {
  return answer(api.POST("/api/v1/brokers/{name}/test", { params: { path: { name } } }));
}

function BrokerForm({ stored, ...props }: Editing<Draft> & { stored?: Draft }) {
  const { url, username, password } = props.value;
  const bind = binder(props);
  // The server sends a stored password only to the address and for the user that it was given for.
  const isMoved = url !== stored?.url || (username ?? "") !== (stored?.username ?? "");
  const isRemoved = password === "";
  const keeping = isMoved
    ? "Type it again, as the address or the user has changed."
    : "Leave it empty to keep the stored one.";
  return (
    <>
      <TextField
        required
        label="Address"
        hint="Such as mqtt://HOST:1883 or nats://HOST:4222, on a host that the server allows."
        {...bind("url")}
      />
      <div class="fields">
        <TextField label="User name" {...bind("username")} />
        {!isRemoved && (
          <TextField
            type="password"
            label="Password"
            required={stored?.has_password && isMoved}
            hint={stored?.has_password ? keeping : "It is never shown again."}
            {...bind("password")}
          />
        )}
      </div>
      {stored?.has_password && (
        <CheckField
          label="Remove the stored password"
          value={isRemoved}
          onChange={(on) => bind("password").onChange(on ? "" : undefined)}
        />
      )}
      <More>
        <div class="fields">
          <TextField label="Client id" {...bind("client_id")} />
          <SelectField
            label="MQTT version"
            options={[
              [undefined, "Default"],
              ["3.1.1", "3.1.1"],
              ["5", "5"],
            ]}
            {...bind("version")}
          />
          <NumberField
            label="Queue size"
            min={0}
            hint="How many messages the broker queues for an absent client."
            {...bind("queue_size")}
          />
        </div>
      </More>
    </>
  );
}
