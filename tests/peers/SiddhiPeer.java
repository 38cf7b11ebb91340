import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The workloads on Siddhi. Arguments: WORKLOAD READINGS CONJUNCTIONS. */
public final class SiddhiPeer {
    private static final String STREAMS = """
            define stream Readings (road int, time long, speed double);
            define stream Conjunctions (request int, road int);
            """;

    /**
     * Siddhi's `every a -> b` misses the second slow reading after a fast one, and `every a -> every b`
     * fires outside its `within`. A table of each road's last fast reading is exact, and faster too.
     */
    private static final String SEQUENCE = """
            @primaryKey('road') define table LastFast (road int, time long);
            from Readings[speed > 50] select road, time
            update or insert into LastFast on LastFast.road == road;
            from Readings[speed < 20] insert into Slow;
            from Slow join LastFast on LastFast.road == Slow.road
            select Slow.road as id, Slow.time, Slow.time - LastFast.time as gap
            having gap <= 1800000 insert into Matches;
            """;

    /** Siddhi's `and` joins only two events. The window is exclusive, so it gets a millisecond more. */
    private static final String CONJUNCTION = """
            @index('road') define table Members (request int, road int);
            from Conjunctions insert into Members;
            from Readings[speed < 30] insert into Slow;
            from Slow join Members on Members.road == Slow.road
            select Members.request, Slow.road, Slow.time insert into Shared;
            from Shared#window.externalTime(time, 600001)
            select request as id, time, distinctCount(road) as roads
            group by request having roads == 3 insert into Matches;
            """;

    private static final String MEAN = """
            from Readings#window.externalTime(time, 30 min)
            select road as id, time, avg(speed) as mean
            group by road having mean < 19.999 insert into Matches;
            """;

    public static void main(String[] arguments) throws Exception {
        String queries = switch (arguments[0]) {
            case "sequence" -> SEQUENCE;
            case "conjunction" -> CONJUNCTION;
            case "mean" -> MEAN;
            default -> throw new IllegalArgumentException("no such workload: " + arguments[0]);
        };
        List<Event> events = Bench.readings(arguments[1]).stream()
                .map(reading -> new Event(reading.time, new Object[] {reading.road, reading.time, reading.speed}))
                .toList();
        List<int[]> conjunctions = Bench.conjunctions(arguments[2]);
        SiddhiManager siddhi = new SiddhiManager();
        try {
            Bench.report(events.size(),
                    () -> round(siddhi.createSiddhiAppRuntime(STREAMS + queries), events, conjunctions));
        } finally {
            siddhi.shutdown();
        }
    }

    private static Bench.Round round(SiddhiAppRuntime app, List<Event> events, List<int[]> conjunctions)
            throws InterruptedException {
        Count count = new Count();
        app.addCallback("Matches", count);
        app.start();
        InputHandler setup = app.getInputHandler("Conjunctions");
        for (int request = 0; request < conjunctions.size(); request++) {
            for (int road : conjunctions.get(request)) {
                setup.send(new Object[] {request, road});
            }
        }
        InputHandler input = app.getInputHandler("Readings");
        double started = Bench.start();
        for (Event event : events) {
            input.send(event);
        }
        Bench.Round round = new Bench.Round(count.matches, Bench.cpuSeconds() - started);
        app.shutdown();
        return round;
    }

    /** Counts one match for each road or request, and end. */
    private static final class Count extends StreamCallback {
        private final Map<Object, Object> ends = new HashMap<>();
        private long matches;

        @Override
        public void receive(Event[] events) {
            for (Event event : events) {
                Object end = event.getData(1);
                if (!end.equals(ends.put(event.getData(0), end))) {
                    matches++;
                }
            }
        }
    }
}
