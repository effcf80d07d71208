import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** Uses what a JVM asks of a kernel: threads, generated code, a moving heap, faults and processes. */
public class Workload {
    private static long total;

    public static void main(String[] arguments) throws Exception {
        System.out.println("cores " + Runtime.getRuntime().availableProcessors());
        System.out.println("threads " + allocateInThreads());
        System.out.println("null pointers " + catchNullPointers());
        System.out.println("stack overflow " + overflowStack());
        System.out.println("mapped file " + mapFile());
        System.out.println("child " + new ProcessBuilder("sh", "-c", "exit 7").start().waitFor());
    }

    /** The collector must stop the threads many times. */
    private static long allocateInThreads() throws InterruptedException {
        var threads = new Thread[4];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread() {
                @Override
                public void run() {
                    var kept = new byte[64][];
                    for (int round = 0; round < 2000; round++) {
                        kept[round % kept.length] = new byte[8192];
                        add(kept[round % kept.length].length);
                    }
                }
            };
            threads[i].start();
        }
        for (var thread : threads) {
            thread.join();
        }
        return total;
    }

    private static synchronized void add(int amount) {
        total += amount;
    }

    /** The JVM finds a null pointer by the fault that it causes. */
    private static int catchNullPointers() {
        int caught = 0;
        for (int i = 1; i <= 100000; i++) {
            String text = i % 10000 == 0 ? null : "text";
            try {
                text.length();
            } catch (NullPointerException e) {
                caught++;
            }
        }
        return caught;
    }

    private static boolean overflowStack() {
        try {
            return descend() < 0;
        } catch (StackOverflowError e) {
            return true;
        }
    }

    private static int descend() {
        return descend() + 1;
    }

    private static String mapFile() throws Exception {
        var path = Files.createFile(Path.of("mapped"));
        try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            file.map(FileChannel.MapMode.READ_WRITE, 0, 7).put("written".getBytes());
        }
        return Files.readString(path);
    }
}
