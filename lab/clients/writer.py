"""Commits a row at a time with psycopg, reconnects after an error, and prints what became of each row.

writer.py FIRST_ID, with the connection string in $URI
"""

import itertools
import os
import sys
import time

import psycopg


def main() -> None:
    connection = None
    for row in itertools.count(int(sys.argv[1])):
        stage = "connect"
        try:
            connection = connection or psycopg.connect(os.environ["URI"], prepare_threshold=0)
            stage = "begin"
            connection.execute("insert into writes values (%s)", [row])
            stage = "inside"
            connection.execute("select count(*) from writes where id = %s", [row])
            connection.commit()
            print("ok", row, flush=True)
        except psycopg.Error as error:
            print(stage, row, " ".join(str(error).split()), flush=True)
            if connection:
                connection.close()
            connection = None
        time.sleep(0.025)


if __name__ == "__main__":
    main()
