import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** What both peers share: the input, and the way in which they are timed. */
public final class Bench {
    private static final double WARM_UP_SECONDS = 6;
    private static final double MEASURED_SECONDS = 4;
    private static final int FEWEST_ROUNDS = 2;
    private static final int MOST_ROUNDS = 30;

    /** A plain mutable class, which Flink serialises without Kryo. */
    public static final class Reading {
        public int road;
        public long time;
        public double speed;
    }

    /** One pass over all the readings by a fresh engine. */
    public record Round(long matches, double cpuSeconds) {}

    public interface Engine {
        Round run() throws Exception;
    }

    private Bench() {}

    static List<Reading> readings(String file) throws IOException {
        try (Stream<String> lines = Files.lines(Path.of(file))) {
            return lines.map(line -> {
                String[] fields = line.split(",");
                Reading reading = new Reading();
                reading.road = Integer.parseInt(fields[0]);
                reading.time = Long.parseLong(fields[1]);
                reading.speed = Double.parseDouble(fields[2]);
                return reading;
            }).toList();
        }
    }

    /** The roads of each conjunction. */
    static List<int[]> conjunctions(String file) throws IOException {
        return Files.readAllLines(Path.of(file)).stream()
                .map(line -> Arrays.stream(line.split(",")).mapToInt(Integer::parseInt).toArray())
                .toList();
    }

    /** Of the whole process, so that garbage collection and the engine's own threads count. */
    static double cpuSeconds() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime() / 1e9;
    }

    /** Lets start-up's garbage and compilation pass, and then reads the clock. */
    static double start() throws InterruptedException {
        System.gc();
        Thread.sleep(200);
        return cpuSeconds();
    }

    /** Warms the JIT, measures, and prints the result. */
    static void report(int events, Engine engine) throws Exception {
        Round warm = mean(engine, WARM_UP_SECONDS);
        Round measured = mean(engine, MEASURED_SECONDS);
        requireSameMatches(warm, measured);
        System.out.printf(Locale.ROOT, "{\"events\": %d, \"matches\": %d, \"cpu_seconds\": %f}%n",
                events, measured.matches(), measured.cpuSeconds());
    }

    private static Round mean(Engine engine, double seconds) throws Exception {
        Round first = engine.run();
        double total = first.cpuSeconds();
        int rounds = 1;
        for (; rounds < FEWEST_ROUNDS || (total < seconds && rounds < MOST_ROUNDS); rounds++) {
            Round next = engine.run();
            requireSameMatches(first, next);
            total += next.cpuSeconds();
        }
        return new Round(first.matches(), total / rounds);
    }

    private static void requireSameMatches(Round a, Round b) {
        if (a.matches() != b.matches()) {
            throw new IllegalStateException("two rounds disagree: " + a + " and " + b);
        }
    }
}
