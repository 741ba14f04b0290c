import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Does what writer.py does, with JDBC. The URL is in $URI. */
public class Writer {
    public static void main(String[] arguments) throws Exception {
        Connection connection = null;
        for (long row = Long.parseLong(arguments[0]); ; row++) {
            String stage = "connect";
            try {
                if (connection == null) {
                    connection = DriverManager.getConnection(System.getenv("URI"));
                    connection.setAutoCommit(false);
                }
                stage = "begin";
                run(connection, "insert into writes values (?)", row);
                stage = "inside";
                run(connection, "select count(*) from writes where id = ?", row);
                connection.commit();
                System.out.println("ok " + row);
            } catch (SQLException error) {
                System.out.println(stage + " " + row + " " + error.getMessage().replace('\n', ' '));
                if (connection != null) {
                    connection.close();
                }
                connection = null;
            }
            Thread.sleep(25);
        }
    }

    /** The driver prepares a statement on the server from its fifth use. */
    private static void run(Connection connection, String sql, long row) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            statement.setLong(1, row);
            statement.execute();
        }
    }
}
