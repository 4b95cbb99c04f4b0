import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.SparkThrowable;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.OneRowRelation;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Reads a case from each line of the standard input, and prints Spark's answer to it on one line.
 *
 * <p>It is in Java to reach Spark's internal rows: Python's dates and times cannot hold all of Spark's,
 * and a call from Python for each value is slow.
 */
public class Answers {
    /** A value that the answers' format cannot hold, such as a string that is not UTF-8. */
    static class Unwritable extends RuntimeException {}

    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        var spark = SparkSession.builder().getOrCreate();
        for (String line; (line = input.readLine()) != null; ) {
            output.println(json.writeValueAsString(answer(spark, json.readTree(line))));
        }
        spark.stop();
    }

    static Map<String, Object> answer(SparkSession spark, JsonNode question) {
        spark.conf().set("spark.sql.session.timeZone", question.path("zone").asText("UTC"));
        // Tasks read the settings from here. Dataset.collect would see to that, but we go round it.
        CollectionConverters.asJava(spark.conf().getAll()).forEach((key, value) -> {
            if (key.startsWith("spark.sql.")) {
                spark.sparkContext().setLocalProperty(key, value);
            }
        });
        var stage = "analysis";
        try {
            Dataset<Row> query = spark.sql(question.get("sql").asText());
            var schema = query.schema();
            stage = "run";
            return Map.of(
                    "types", Arrays.stream(schema.fields()).map(f -> f.dataType().catalogString()).toList(),
                    "rows", rows(query.queryExecution()).stream().map(row -> value(row, schema)).toList());
        } catch (Unwritable error) {
            return Map.of("unwritable", true);
        } catch (Exception | AssertionError error) {
            return Map.of("error", errorClass(error), "at", stage);
        }
    }

    /** Starts a job only if the optimizer has not already worked the rows out. */
    static List<InternalRow> rows(QueryExecution query) {
        var plan = query.optimizedPlan();
        if (plan instanceof LocalRelation relation) {
            return CollectionConverters.asJava(relation.data());
        }
        if (plan instanceof Project project && project.child() instanceof OneRowRelation) {
            var constants = new ArrayList<Object>();
            for (Object column : CollectionConverters.asJava(project.projectList())) {
                if (column instanceof Alias alias && alias.child() instanceof Literal literal) {
                    constants.add(literal.value());
                }
            }
            if (constants.size() == project.projectList().size()) {
                return List.of(new GenericInternalRow(constants.toArray()));
            }
        }
        return List.of(query.executedPlan().executeCollect());
    }

    /** Spark's name for the error, or the Java class of one that it has not named. */
    static String errorClass(Throwable error) {
        if (error instanceof SparkThrowable named && named.getCondition() != null) {
            return named.getCondition();
        }
        return error.getCause() == null ? error.getClass().getSimpleName() : errorClass(error.getCause());
    }

    static Object value(Object value, DataType type) {
        if (value == null || value instanceof Boolean) {
            return value;
        }
        if (value instanceof Decimal decimal) {
            return decimal.toJavaBigDecimal().setScale(((DecimalType) type).scale()).toPlainString();
        }
        if (value instanceof Number || value instanceof UTF8String text && text.isValid()) {
            return value.toString();
        }
        if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        }
        if (value instanceof ArrayData array) {
            return elements(array, ((ArrayType) type).elementType());
        }
        if (value instanceof MapData map) {
            var keys = elements(map.keyArray(), ((MapType) type).keyType());
            var values = elements(map.valueArray(), ((MapType) type).valueType());
            return IntStream.range(0, keys.size())
                    .mapToObj(i -> Arrays.asList(keys.get(i), values.get(i)))
                    .toList();
        }
        if (value instanceof InternalRow row) {
            var fields = ((StructType) type).fields();
            return IntStream.range(0, fields.length)
                    .mapToObj(i -> value(row.get(i, fields[i].dataType()), fields[i].dataType()))
                    .toList();
        }
        throw new Unwritable();
    }

    static List<Object> elements(ArrayData array, DataType type) {
        return IntStream.range(0, array.numElements()).mapToObj(i -> value(array.get(i, type), type)).toList();
    }
}
