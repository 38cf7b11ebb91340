import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs exported scripts as they are, in streaming mode. Arguments: folders that hold `query.sql` and
 * `readings.jsonl`. Each gets a `flink.jsonl` with a line for each query: its rows, or else a `flink.error`.
 */
public final class FlinkSql {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] folders) throws Exception {
        for (String folder : folders) {
            try {
                Files.writeString(Path.of(folder, "flink.jsonl"), run(Path.of(folder)));
            } catch (Exception | AssertionError error) {
                StringBuilder causes = new StringBuilder();
                for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                    causes.append(String.format("%.600s%n", cause));
                }
                Files.writeString(Path.of(folder, "flink.error"), causes);
            }
            System.out.println(folder);
        }
    }

    private static String run(Path folder) throws Exception {
        Configuration configuration = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            configuration.setString(key, "127.0.0.1");
        }
        configuration.setString("parallelism.default", "1");
        configuration.setString("taskmanager.memory.network.min", "256m");
        configuration.setString("taskmanager.memory.network.max", "256m");
        var settings = EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(configuration);
        TableEnvironment tables = TableEnvironment.create(settings.build());
        StringBuilder answers = new StringBuilder();
        String script = Files.readString(folder.resolve("query.sql"));
        // Only a statement's last line ends in a semicolon, unless it is a comment.
        for (String statement : script.split("(?md)(?<=^[^-\n][^\n]{0,9999});$")) {
            if (statement.startsWith("SET ")) {
                String[] parts = statement.split("'");
                tables.getConfig().set(parts[1], parts[3]);
            } else if (statement.contains("\nCREATE TABLE IF NOT EXISTS readings")) {
                // A watermark after every row, so that a query which holds rows back too long loses them.
                String source = "'" + folder.resolve("readings.jsonl").toUri() + "', 'scan.watermark.emit.strategy' = 'on-event'";
                tables.executeSql(statement.replace("'readings.jsonl'", source));
            } else if (statement.strip().startsWith("SELECT ")) {
                answers.append(rows(tables.executeSql(statement))).append('\n');
            } else if (!statement.isBlank()) {
                tables.executeSql(statement);
            }
        }
        return answers.toString();
    }

    private static String rows(TableResult result) throws Exception {
        List<String> columns = result.getResolvedSchema().getColumnNames();
        var all = JSON.createArrayNode();
        try (var rows = result.collect()) {
            while (rows.hasNext()) {
                Row row = rows.next();
                if (row.getKind() != RowKind.INSERT) {
                    throw new IllegalStateException("a row was taken back: " + row);
                }
                Map<String, Object> fields = new LinkedHashMap<>();
                for (int at = 0; at < columns.size(); at++) {
                    Object value = row.getField(at);
                    fields.put(columns.get(at), value instanceof Instant time ? (Object) time.toEpochMilli() : value);
                }
                all.addPOJO(fields);
            }
        }
        return JSON.writeValueAsString(all);
    }
}
