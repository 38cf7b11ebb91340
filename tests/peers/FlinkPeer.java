import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.util.Collector;

/** The workloads on Flink: two with Flink CEP, and the mean by hand. Arguments: WORKLOAD READINGS CONJUNCTIONS. */
public final class FlinkPeer {
    // The job runs in this process, so its tasks reach these without serialisation.
    private static List<Bench.Reading> readings;
    private static final Map<Integer, List<Integer>> REQUESTS_BY_ROAD = new HashMap<>();
    private static volatile double started;
    private static volatile Bench.Round finished;

    /** A slow reading, as one request sees it. */
    public static final class Slow {
        public int request;
        public int road;
        public long time;
    }

    public static void main(String[] arguments) throws Exception {
        readings = Bench.readings(arguments[1]);
        List<int[]> conjunctions = Bench.conjunctions(arguments[2]);
        for (int request = 0; request < conjunctions.size(); request++) {
            for (int road : conjunctions.get(request)) {
                REQUESTS_BY_ROAD.computeIfAbsent(road, key -> new ArrayList<>()).add(request);
            }
        }
        Bench.report(readings.size(), () -> round(arguments[0]));
    }

    private static Bench.Round round(String workload) throws Exception {
        Configuration configuration = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            configuration.setString(key, "127.0.0.1");
        }
        configuration.setString("pipeline.object-reuse", "true");
        var environment = StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
        DataStream<Bench.Reading> source = environment.addSource(new Replay());
        switch (workload) {
            case "sequence" -> count(sequence(source));
            case "conjunction" -> count(conjunction(source));
            case "mean" -> count(source.keyBy(reading -> reading.road).filter(new LowMean()));
            default -> throw new IllegalArgumentException("no such workload: " + workload);
        }
        environment.execute();
        return finished;
    }

    private static <T> void count(DataStream<T> matches) {
        matches.map(new Count<>()).returns(matches.getType()).sinkTo(new DiscardingSink<>());
    }

    /** Flink's bound is exclusive and ours is inclusive. */
    private static Duration inclusive(int minutes) {
        return Duration.ofMinutes(minutes).plusMillis(1);
    }

    /**
     * With middling speeds dropped, the last fast reading is followed directly by a run of slow ones.
     * Each of those ends exactly one match, and a partial match dies at the next fast reading.
     */
    private static DataStream<Bench.Reading> sequence(DataStream<Bench.Reading> source) {
        var pattern = Pattern.<Bench.Reading>begin("fast").where(SimpleCondition.of(reading -> reading.speed > 50))
                .next("slow").where(SimpleCondition.of(reading -> reading.speed < 20)).oneOrMore().consecutive()
                .within(inclusive(30));
        var roads = source.filter(reading -> reading.speed > 50 || reading.speed < 20).keyBy(reading -> reading.road);
        return CEP.pattern(roads, pattern).select(match -> match.get("fast").get(0), source.getType());
    }

    /** Flink CEP has no unordered conjunction, so this is a sequence of three different roads. */
    private static DataStream<Slow> conjunction(DataStream<Bench.Reading> source) {
        var requests = source.flatMap(FlinkPeer::share).returns(Slow.class).keyBy(slow -> slow.request);
        var pattern = Pattern.<Slow>begin("first")
                .followedByAny("second").where(new OtherRoad("first"))
                .followedByAny("third").where(new OtherRoad("first", "second"))
                .within(inclusive(10));
        return CEP.pattern(requests, pattern).select(match -> match.get("third").get(0), requests.getType())
                .filter(new NewEnd());
    }

    private static void share(Bench.Reading reading, Collector<Slow> out) {
        if (reading.speed >= 30) {
            return;
        }
        for (int request : REQUESTS_BY_ROAD.getOrDefault(reading.road, List.of())) {
            Slow slow = new Slow();
            slow.request = request;
            slow.road = reading.road;
            slow.time = reading.time;
            out.collect(slow);
        }
    }

    private static final class OtherRoad extends IterativeCondition<Slow> {
        private final String[] steps;

        OtherRoad(String... steps) {
            this.steps = steps;
        }

        @Override
        public boolean filter(Slow slow, Context<Slow> context) throws Exception {
            for (String step : steps) {
                if (context.getEventsForPattern(step).iterator().next().road == slow.road) {
                    return false;
                }
            }
            return true;
        }
    }

    /** Keeps one match for each request and end. A plain map saves a second shuffle. */
    private static final class NewEnd extends RichFilterFunction<Slow> {
        private final HashMap<Integer, Long> ends = new HashMap<>();

        @Override
        public boolean filter(Slow last) {
            Long before = ends.put(last.request, last.time);
            return before == null || before != last.time;
        }
    }

    /** The readings of one road in (t - 30 min, t]. */
    public static final class Window {
        final ArrayDeque<Sample> samples = new ArrayDeque<>();
        double sum;
    }

    private record Sample(long time, double speed) {}

    private static final class LowMean extends RichFilterFunction<Bench.Reading> {
        private transient ValueState<Window> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("window", Window.class));
        }

        @Override
        public boolean filter(Bench.Reading reading) throws Exception {
            // The heap backend hands out the stored object itself, so one update is enough.
            Window window = state.value();
            if (window == null) {
                window = new Window();
                state.update(window);
            }
            window.samples.addLast(new Sample(reading.time, reading.speed));
            window.sum += reading.speed;
            while (window.samples.getFirst().time() <= reading.time - 30 * 60_000) {
                window.sum -= window.samples.removeFirst().speed();
            }
            return window.sum / window.samples.size() < 19.999;
        }
    }

    /** Starts the clock, and sends a watermark after each instant. */
    private static final class Replay implements SourceFunction<Bench.Reading> {
        private volatile boolean cancelled;

        @Override
        public void run(SourceContext<Bench.Reading> context) throws InterruptedException {
            started = Bench.start();
            long instant = Long.MIN_VALUE;
            for (Bench.Reading reading : readings) {
                if (reading.time > instant) {
                    if (cancelled) {
                        return;
                    }
                    instant = reading.time;
                    context.emitWatermark(new Watermark(instant - 1));
                }
                context.collectWithTimestamp(reading, instant);
            }
        }

        @Override
        public void cancel() {
            cancelled = true;
        }
    }

    /** Counts the matches, and stops the clock before the cluster shuts down. */
    private static final class Count<T> extends RichMapFunction<T, T> {
        private long matches;

        @Override
        public T map(T match) {
            matches++;
            return match;
        }

        @Override
        public void close() {
            finished = new Bench.Round(matches, Bench.cpuSeconds() - started);
        }
    }
}
