import java.io.*;
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.*;
import java.util.function.Function;
import java.util.regex.Pattern;
import opennlp.tools.dictionary.Dictionary;
import opennlp.tools.ml.TrainerFactory;
import opennlp.tools.postag.*;
import opennlp.tools.sentdetect.*;
import opennlp.tools.tokenize.*;
import opennlp.tools.util.*;

/** Trains, runs and times OpenNLP for oracle.py. In files, U+0002 ends a row and U+0001 a field. */
@SuppressWarnings("deprecation")
public class Oracle {
  public static void main(String[] args) throws IOException {
    List<String[]> rows = new ArrayList<>();
    for (String row : parts(Files.readString(Path.of(args[3])), "\2")) rows.add(parts(row, "\1"));
    File model = new File(args[2]);
    switch (args[0]) {
      case "train" -> {
        Map<String, String> options = new HashMap<>();
        for (int i = 4; i < args.length; i += 2) options.put(args[i], args[i + 1]);
        train(args[1], rows, options).serialize(model);
      }
      case "run" -> run(args[1], model, rows, Path.of(args[4]));
      default -> time(tool(args[1], model), rows, Integer.parseInt(args[4]));
    }
  }

  static String[] parts(String text, String end) {
    String[] parts = text.split(end, -1);
    return Arrays.copyOf(parts, parts.length - 1);
  }

  static opennlp.tools.util.model.BaseModel train(String kind, List<String[]> rows, Map<String, String> options)
      throws IOException {
    TrainingParameters how = new TrainingParameters();
    how.put("Algorithm", options.getOrDefault("algorithm", "MAXENT"));
    how.put("Iterations", Integer.parseInt(options.getOrDefault("iterations", "60")));
    how.put("Cutoff", Integer.parseInt(options.getOrDefault("cutoff", "2")));
    String language = options.getOrDefault("language", "en");
    boolean cased = !options.containsKey("ignore_case");
    Dictionary words = options.containsKey("words") ? new Dictionary(cased) : null;
    if (words != null) for (String word : options.get("words").split(" ")) words.put(new StringList(word));

    if (kind.equals("tokenizer")) {
      String pattern = options.get("pattern");
      var factory = new TokenizerFactory(
          language, words, options.containsKey("skip_alphanumeric"), pattern == null ? null : Pattern.compile(pattern));
      var samples = rows.stream().map(row -> TokenSample.parse(row[0], "<SPLIT>")).toList();
      return TokenizerME.train(ObjectStreamUtils.createObjectStream(samples), factory, how);
    }
    if (kind.equals("sentences")) {
      var factory = new SentenceDetectorFactory(language, !options.containsKey("end_at_mark"), words, null);
      var samples = rows.stream().map(Oracle::paragraph).toList();
      return SentenceDetectorME.train(language, ObjectStreamUtils.createObjectStream(samples), factory, how);
    }
    POSDictionary tags = options.containsKey("tags") ? new POSDictionary(cased) : null;
    if (tags != null) {
      for (String entry : options.get("tags").split(" ")) tags.put(entry.split("_")[0], entry.split("_")[1].split("/"));
    }
    byte[] descriptor = options.containsKey("descriptor") ? options.get("descriptor").getBytes("UTF-8") : null;
    var factory = new POSTaggerFactory(descriptor, Map.of(), tags);
    factory.setDictionary(words);
    var features = options.containsKey("old") ? new DefaultPOSContextGenerator(words) : factory.getPOSContextGenerator();
    var samples = rows.stream().map(row -> new POSSample(
        Arrays.copyOf(row, row.length / 2), Arrays.copyOfRange(row, row.length / 2, row.length))).toList();
    var events = new POSSampleEventStream(ObjectStreamUtils.createObjectStream(samples), features);
    var classifier = TrainerFactory.getEventTrainer(how, new HashMap<>()).train(events);
    int beam = Integer.parseInt(options.getOrDefault("beam", "3"));
    return new POSModel(language, classifier, beam, new HashMap<>(), factory);
  }

  static SentenceSample paragraph(String[] sentences) {
    Span[] spans = new Span[sentences.length];
    for (int i = 0, start = 0; i < spans.length; start += sentences[i++].length() + 1) {
      spans[i] = new Span(start, start + sentences[i].length());
    }
    return new SentenceSample(String.join(" ", sentences), spans);
  }

  static Function<String[], String[]> tool(String kind, File model) throws IOException {
    if (kind.equals("tokenizer")) {
      var tokenizer = new TokenizerME(new TokenizerModel(model));
      return row -> tokenizer.tokenize(row[0]);
    }
    if (kind.equals("sentences")) {
      var detector = new SentenceDetectorME(new SentenceModel(model));
      return row -> detector.sentDetect(row[0]);
    }
    return new POSTaggerME(new POSModel(model))::tag;
  }

  static void run(String kind, File model, List<String[]> rows, Path answers) throws IOException {
    POSModel tags = kind.equals("tagger") ? new POSModel(model) : null;
    var tool = tool(kind, model);
    StringBuilder out = new StringBuilder();
    for (String[] row : rows) {
      if (tags == null) {
        for (String piece : tool.apply(row)) {
          // Half of a surrogate pair is no text, so such a split is undone.
          if (Character.isLowSurrogate(piece.charAt(0))) out.setLength(out.length() - 1);
          out.append(piece).append('\1');
        }
      } else {
        // A new one each time, since a quasi-Newton tagger's answer depends on its last call.
        var tagger = new POSTaggerME(tags);
        for (String tag : tagger.tag(row)) out.append(tag).append('\1');
        for (double p : tagger.probs()) out.append(String.format(Locale.ROOT, "%.6e\1", p));
      }
      out.append('\2');
    }
    Files.writeString(answers, out);
  }

  /** Prints the least CPU seconds of a pass, after five seconds of warming up, and the pieces made. */
  static void time(Function<String[], String[]> tool, List<String[]> rows, int runs) {
    var clock = ManagementFactory.getThreadMXBean();
    long warm = clock.getCurrentThreadCpuTime() + 5_000_000_000L, best = Long.MAX_VALUE, pieces = 0;
    while (runs > 0) {
      long start = clock.getCurrentThreadCpuTime();
      pieces = 0;
      for (String[] row : rows) pieces += tool.apply(row).length;
      best = Math.min(best, clock.getCurrentThreadCpuTime() - start);
      if (start > warm) runs--;
    }
    System.out.println(best / 1e9 + " " + pieces);
  }
}
