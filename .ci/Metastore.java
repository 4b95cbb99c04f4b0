import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** The Hive Metastore, on loopback. Its own main class listens on every interface, and lets anybody delete files. */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    HiveConf settings = new HiveConf(HiveMetaStore.HMSHandler.class);
    settings.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:hive;create=true");
    settings.set("datanucleus.schema.autoCreateAll", "true");
    settings.set("hive.metastore.schema.verification", "false");
    settings.set("hive.metastore.warehouse.dir", arguments[1]);
    HiveMetaStore.HMSHandler handler = new HiveMetaStore.HMSHandler("tests", settings, false);
    TSetIpAddressProcessor processor = new TSetIpAddressProcessor(RetryingHMSHandler.getProxy(settings, handler, false));
    // The listener for Hive's transactions needs a jar that pyspark lacks, and would fail each drop of a database.
    Field listeners = HiveMetaStore.HMSHandler.class.getDeclaredField("listeners");
    listeners.setAccessible(true);
    ((List) listeners.get(handler)).clear();
    InetSocketAddress address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    TThreadPoolServer.Args server = new TThreadPoolServer.Args(new TServerSocket(address));
    server.processor(processor);
    new TThreadPoolServer(server).serve();
  }
}
