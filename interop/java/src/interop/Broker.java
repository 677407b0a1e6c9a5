package interop;

import static interop.Broker.PATIENCE_SECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** The broker under test: a {@code swarmlog serve} of our own, or one that is already running. */
final class Broker {
  /** The deadline of every wait. */
  static final int PATIENCE_SECONDS = 60;

  private static final URI RUNNING_URL = named("PULSAR_URL");
  private static final URI RUNNING_KAFKA_URL = named("KAFKA_URL");
  private static final boolean OURS = RUNNING_URL == null && RUNNING_KAFKA_URL == null;
  private static Broker shared;

  private final List<String> setup = new ArrayList<>();
  private Process process;
  private Path data;
  private Path log;
  private URI url;
  private URI adminUrl;
  private URI kafkaUrl;
  private List<URI> tlsUrls;

  private Broker() {}

  private static URI named(String variable) {
    return System.getenv(variable) == null ? null : URI.create(System.getenv(variable));
  }

  /** Serves every test that does not restart its broker, and ends with the JVM. */
  static synchronized Broker shared() throws Exception {
    if (shared == null && !OURS) {
      shared = new Broker();
      shared.url = RUNNING_URL;
      shared.adminUrl = named("PULSAR_ADMIN_URL");
      shared.kafkaUrl = RUNNING_KAFKA_URL;
    } else if (shared == null) {
      shared = launch(List.of());
      Runtime.getRuntime().addShutdownHook(new Thread(shared.process::destroyForcibly));
    }
    return shared;
  }

  /** A broker that the test may restart. Its ledgers are small, so old indexes are on disk. */
  static Broker restartable(String... settings) throws Exception {
    assumeTrue(OURS, "cannot restart a broker that we did not start");
    List<String> all = new ArrayList<>(List.of("managedLedgerMaxSizePerLedgerMbytes=1"));
    all.addAll(List.of(settings));
    return launch(all);
  }

  private static Broker launch(List<String> settings) throws Exception {
    // xtask gives the suite a directory of its own, and deletes it afterwards.
    String parent = System.getenv().getOrDefault("TMPDIR", System.getProperty("java.io.tmpdir"));
    Path directory = Files.createTempDirectory(Path.of(parent), "broker");
    Broker broker = new Broker();
    broker.log = directory.resolve("log");
    broker.data = directory.resolve("data");
    broker.setup.addAll(List.of("--data-dir", broker.data.toString()));
    broker.setup.addAll(List.of("--set", "fileSystemURI=" + directory.resolve("archive")));
    settings.forEach(setting -> broker.setup.addAll(List.of("--set", setting)));
    broker.start(0, 0, 0);
    return broker;
  }

  private List<String> command(String... words) {
    List<String> command = new ArrayList<>(List.of(System.getenv("SWARMLOG_BIN")));
    command.addAll(List.of(words));
    command.addAll(setup);
    return command;
  }

  private void start(int port, int adminPort, int kafkaPort) throws Exception {
    List<String> arguments = command("serve");
    arguments.addAll(List.of("--set", "brokerServicePort=" + port));
    arguments.addAll(List.of("--set", "webServicePort=" + adminPort));
    arguments.addAll(List.of("--set", "kafkaServicePort=" + kafkaPort));
    arguments.addAll(List.of("--set", "otlpGrpcPort=", "--set", "otlpHttpPort="));
    process =
        new ProcessBuilder(arguments)
            .redirectError(ProcessBuilder.Redirect.appendTo(log.toFile()))
            .start();
    BufferedReader output = process.inputReader();
    long doors = 3 + setup.stream().filter(word -> word.contains("PortTls=")).count();
    List<String> lines =
        CompletableFuture.supplyAsync(() -> output.lines().limit(doors).toList())
            .completeOnTimeout(List.of(), PATIENCE_SECONDS, SECONDS)
            .get();
    if (lines.size() < doors) {
      process.destroyForcibly();
      throw new IOException("the broker printed no addresses:\n" + log());
    }
    url = URI.create(lines.get(0).substring("pulsar: ".length()));
    adminUrl = URI.create(lines.get(1).substring("http: ".length()));
    kafkaUrl = URI.create(lines.get(2).substring("kafka: ".length()));
    tlsUrls = lines.stream().skip(3).map(line -> URI.create(line.split(": ")[1])).toList();
  }

  boolean speaksPulsar() {
    return url != null;
  }

  String url() {
    assumeTrue(speaksPulsar(), "PULSAR_URL is not set");
    return url.toString();
  }

  URI kafkaUrl() {
    assumeTrue(kafkaUrl != null, "KAFKA_URL is not set");
    return kafkaUrl;
  }

  URI adminUrl() {
    return adminUrl;
  }

  URI tlsUrl(String scheme) {
    return tlsUrls.stream().filter(one -> one.getScheme().equals(scheme)).findAny().orElseThrow();
  }

  /** All that the broker has logged, or nothing if it is not ours. */
  String log() throws IOException {
    return log == null ? "" : Files.readString(log);
  }

  void createPartitionedTopic(String topic, int partitions) throws Exception {
    URI route = adminUrl.resolve("/admin/v2/persistent/public/default/" + topic + "/partitions");
    HttpRequest request =
        HttpRequest.newBuilder(route)
            .version(HttpClient.Version.HTTP_1_1)
            .header("Content-Type", "application/json")
            .timeout(Duration.ofSeconds(PATIENCE_SECONDS))
            .PUT(HttpRequest.BodyPublishers.ofString(Integer.toString(partitions)))
            .build();
    var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
    assertEquals(204, response.statusCode(), response.body());
  }

  /** Comes back on the same ports, so that clients can reconnect. */
  void killAndRestart() throws Exception {
    assertTrue(process.destroyForcibly().waitFor(PATIENCE_SECONDS, SECONDS));
    start(url.getPort(), adminUrl.getPort(), kafkaUrl.getPort());
  }

  /** Archives everything, and comes back on the same ports with a data directory made from that. */
  void flushAndRestore() throws Exception {
    archive("flush");
    assertTrue(process.destroyForcibly().waitFor(PATIENCE_SECONDS, SECONDS));
    Files.move(data, data.resolveSibling("lost"));
    archive("restore");
    start(url.getPort(), adminUrl.getPort(), kafkaUrl.getPort());
  }

  void archive(String verb) throws Exception {
    ProcessBuilder builder = new ProcessBuilder(command("archive", verb)).redirectErrorStream(true);
    builder.environment().put("SWARMLOG_ADMIN_URL", adminUrl.toString());
    Process child = builder.redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile())).start();
    try {
      assertTrue(child.waitFor(PATIENCE_SECONDS, SECONDS), "archive " + verb + " hangs");
      assertEquals(0, child.exitValue(), "archive " + verb + " failed");
    } finally {
      child.destroyForcibly();
    }
  }

  /** Spares the shared one. */
  void stop() throws Exception {
    if (this == shared) {
      return;
    }
    process.destroy();
    try {
      assertTrue(process.waitFor(PATIENCE_SECONDS, SECONDS), "SIGTERM was ignored");
      assertEquals(0, process.exitValue(), "SIGTERM did not give a clean exit");
    } finally {
      process.destroyForcibly();
    }
    // Even an idle broker takes over 100 MB, and many tests have one of their own.
    try (Stream<Path> paths = Files.walk(log.getParent())) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(path);
      }
    }
  }
}
