"""The team database's schema. A released migration never changes: add another to the end.

Members upgrade at different times, so a migration only adds. What an older Shunt reads and writes must go on working.
"""

from shunt.errors import TeamUnavailable
from shunt.ledger.team.connection import Connection

_NAMES_1 = ("model", "effort", "reference", "reference_effort")
_SUMS_1 = (
    *("calls", "unknown_calls", "paid_usd", "subscription_usd", "assumed_usd", "latency_ms"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "long_cache_write_tokens"),
    *("refresh_tokens", "refresh_saved_usd"),
    *("fixed", "nothing_broke", "failed", "unchecked", "no_change", "handed_on", "kept", "reverted", "outranked"),
    *("compared_calls", "compared_usd", "reference_usd", "failed_reference_usd", "uncompared"),
    *("sessions", "unknown", "weight", "squared_weight", "usd", "squared_usd"),
)


def _each(template: str, names: tuple[str, ...]) -> str:
    return ", ".join(template.format(name) for name in names)


_0001_TEAM = f"""
CREATE TABLE shunt.team (
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    time_zone text NOT NULL DEFAULT 'UTC',
    is_the_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_only_row)
);
INSERT INTO shunt.team DEFAULT VALUES;

CREATE TABLE shunt.members (name text PRIMARY KEY);

CREATE TABLE shunt.budgets (
    whose text NOT NULL CHECK (whose IN ('team', 'each', 'member')),
    member text NOT NULL,
    period text NOT NULL CHECK (period IN ('daily', 'monthly')),
    usd float8 NOT NULL CHECK (usd >= 0),
    PRIMARY KEY (whose, member, period)
);

CREATE TABLE shunt.clones (
    repository text NOT NULL,
    name text NOT NULL,
    clone jsonb NOT NULL,
    member text NOT NULL DEFAULT current_user,
    added_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (repository, clone)
);

CREATE TABLE shunt.machines (
    member text NOT NULL,
    id text NOT NULL,
    version text NOT NULL,
    received jsonb NOT NULL,
    synced_at timestamptz NOT NULL,
    PRIMARY KEY (member, id)
);

-- The truth. The three tables after it are kept up by its trigger.
CREATE TABLE shunt.events (
    id uuid PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT now(),
    clock_behind bigint NOT NULL DEFAULT 0,  -- seconds to add to the sender's times
    place integer NOT NULL DEFAULT 0,        -- among those sent with it
    calibration boolean NOT NULL DEFAULT false,
    member text NOT NULL DEFAULT current_user,
    repository text NOT NULL,
    agent text NOT NULL DEFAULT '',
    sums jsonb,
    lesson jsonb
);

CREATE TABLE shunt.lessons (
    repository text NOT NULL,
    number bigint NOT NULL,
    event uuid NOT NULL,
    calibration boolean NOT NULL,
    stamp uuid NOT NULL DEFAULT gen_random_uuid(),  -- differs if a restore led to the event being sent again
    PRIMARY KEY (repository, number)
);
CREATE INDEX ON shunt.lessons (repository, number) WHERE calibration;

-- The day '-infinity' sums every day.
CREATE TABLE shunt.totals (
    day date, member text, repository text, agent text, kind text, {_each("{} text", _NAMES_1)},
    {_each("{} float8 NOT NULL", _SUMS_1)},
    PRIMARY KEY (day, member, repository, agent, kind, {_each("{}", _NAMES_1)})
) WITH (fillfactor = 85);

CREATE TABLE shunt.paid (day date, member text, usd float8 NOT NULL, PRIMARY KEY (day, member));

CREATE FUNCTION shunt.take_in() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    zone text := (SELECT time_zone FROM shunt.team);
    clock float8 := extract(epoch FROM now());
BEGIN
    -- A sequence would not do: a reader could pass a number whose transaction commits later.
    -- Under this lock, a repository's numbers have no gaps and are in the order of commit.
    PERFORM pg_advisory_xact_lock(hashtext('shunt'), hashtext(repository))
    FROM (SELECT DISTINCT repository FROM added ORDER BY 1) AS shared;

    INSERT INTO shunt.lessons
    SELECT repository,
        (SELECT coalesce(max(number), 0) FROM shunt.lessons AS earlier WHERE earlier.repository = added.repository)
            + row_number() OVER (PARTITION BY repository ORDER BY place),
        id, calibration
    FROM added WHERE lesson IS NOT NULL;

    WITH by_day AS (
        SELECT (to_timestamp(least(clock, greatest(0, s.at + clock_behind))) AT TIME ZONE zone)::date AS day,
            member, repository, agent, coalesce(kind, '') AS kind, {_each("coalesce({0}, '') AS {0}", _NAMES_1)},
            {_each("coalesce(sum({0}), 0) AS {0}", _SUMS_1)}
        FROM added, jsonb_to_recordset(added.sums)
            AS s (at float8, kind text, {_each("{} text", _NAMES_1)}, {_each("{} float8", _SUMS_1)})
        GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
    ), paying AS (
        INSERT INTO shunt.paid AS held
        SELECT day, member, sum(greatest(0, paid_usd + assumed_usd)) FROM by_day
        WHERE kind IN ('work', 'refresh', 'judge') GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (day, member) DO UPDATE SET usd = held.usd + excluded.usd
    )
    INSERT INTO shunt.totals AS held
    SELECT span, member, repository, agent, kind, {_each("{}", _NAMES_1)}, {_each("sum({})", _SUMS_1)}
    FROM by_day, LATERAL (VALUES ('-infinity'::date), (day)) AS spans (span)
    WHERE span = '-infinity' OR kind NOT IN ('routed', 'control')
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
    ON CONFLICT ON CONSTRAINT totals_pkey DO UPDATE SET {_each("{0} = held.{0} + excluded.{0}", _SUMS_1)};
    RETURN NULL;
END $$;
CREATE TRIGGER take_in AFTER INSERT ON shunt.events REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION shunt.take_in();
REVOKE ALL ON FUNCTION shunt.take_in FROM PUBLIC;

CREATE FUNCTION shunt.note_sync(machine text, version text, received jsonb) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO shunt.machines VALUES (session_user, $1, $2, $3, now())
    ON CONFLICT (member, id) DO UPDATE SET (version, received, synced_at) = ($2, $3, now());
    -- CI is a new machine each time.
    DELETE FROM shunt.machines WHERE member = session_user AND id NOT IN (
        SELECT id FROM shunt.machines WHERE member = session_user ORDER BY synced_at DESC LIMIT 10
    )
$$;

ALTER TABLE shunt.events ENABLE ROW LEVEL SECURITY;
CREATE POLICY all_read ON shunt.events FOR SELECT USING (true);
CREATE POLICY each_adds_their_own ON shunt.events FOR INSERT WITH CHECK (member = current_user);
ALTER TABLE shunt.clones ENABLE ROW LEVEL SECURITY;
CREATE POLICY all_read ON shunt.clones FOR SELECT USING (true);
CREATE POLICY each_adds_their_own ON shunt.clones FOR INSERT WITH CHECK (member = current_user AND added_at = now());
"""

MIGRATIONS = (_0001_TEAM,)


def check_schema(team: Connection) -> str:
    """Returns the team's id."""
    rows = team.execute("SELECT id::text, (SELECT max(number) FROM shunt.migrations) FROM shunt.team")
    if not rows or (rows[0][1] or 0) < len(MIGRATIONS):
        raise TeamUnavailable("The team's database is older than this Shunt. Its owner runs `shunt team init`.")
    return str(rows[0][0])
