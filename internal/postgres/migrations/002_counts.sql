-- A publication of all tables refuses deletes from a table that has neither this nor a primary key.
ALTER TABLE operator.runs REPLICA IDENTITY FULL;

ALTER TABLE operator.views
    -- The table of rows itself, whatever it is renamed to. A dump writes it by name, so it survives a restore.
    ADD rows_table      regclass,
    -- Which version of definition.sql made its functions, indexes and SQL view.
    ADD objects_version integer NOT NULL DEFAULT 1,
    -- How far the server's clock was ahead of the operator's when the checkpoint was taken.
    ADD clock_lead      interval,
    -- The server's time at the last count that agreed or was explained.
    ADD counted_at      timestamptz,
    -- Where the next older part starts, in a view that is too large to count whole each time.
    ADD next_part       timestamptz,
    ADD no_counts       boolean NOT NULL DEFAULT false;
ALTER TABLE operator.views ALTER objects_version DROP DEFAULT;

-- In version 1, a table was known by its index, and by its SQL view, which also reads its versions.
UPDATE operator.views v SET rows_table = coalesce(
    (SELECT indrelid FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relname = 'operator_rows_' || v.id LIMIT 1),
    (SELECT t.refobjid FROM pg_depend t JOIN pg_depend s USING (classid, objid)
        WHERE classid = 'pg_rewrite'::regclass AND t.refobjid = to_regclass(format('%I.%I', table_schema, table_name))
            AND s.refobjid = to_regclass('operator.versions_' || v.id) LIMIT 1))
WHERE state <> 'retired';

-- Why the server's count of a span of time differs from a definition's stored versions.
CREATE TABLE operator.differences (
    view_id    integer NOT NULL,
    since      timestamptz NOT NULL,
    until      timestamptz NOT NULL,
    stored     integer NOT NULL,
    -- The server's count less the stored one.
    surplus    integer NOT NULL,
    withheld   integer NOT NULL,
    held       integer NOT NULL,
    unreadable text[] NOT NULL,
    unnamed    integer NOT NULL,
    PRIMARY KEY (view_id, since)
);

-- What a person named is erased for good. What only referred to an erased Patient may become another patient's.
ALTER TABLE operator.erased ADD for_good boolean NOT NULL DEFAULT true;

-- Of a batch, the ids that are erased for good, and the others that are an erased Patient's: they refer to one, or did
-- when it was erased and now refer to no Patient. A Patient is only ever its own, whichever others it links to.
CREATE OR REPLACE FUNCTION operator.suppressed(resource_type text, ids text[], patients text[], OUT blocked text[], OUT hidden text[])
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
BEGIN
    blocked := '{}';
    hidden := '{}';
    IF NOT EXISTS (SELECT FROM operator.erased) THEN
        RETURN;
    END IF;
    SELECT coalesce(array_agg(i.id) FILTER (WHERE e.for_good), '{}'), coalesce(array_agg(i.id) FILTER (WHERE NOT e.for_good AND i.refs = ''), '{}')
    INTO blocked, hidden
    FROM unnest(ids, patients) i (id, refs) JOIN operator.erased e ON e.digest = operator.digest(resource_type, i.id);
    IF resource_type <> 'Patient' THEN
        hidden := hidden || ARRAY(
            SELECT DISTINCT i.id FROM unnest(ids, patients) i (id, refs), unnest(string_to_array(i.refs, ' ')) p (id)
            JOIN operator.erased e ON e.digest = operator.digest('Patient', p.id));
    END IF;
END $$;

-- Whether row security is certain to hide no row of a table from the current role.
CREATE FUNCTION operator.sees_every_row(t regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT row_security_active(t) THEN
        RETURN true;
    END IF;
    RETURN (
        SELECT coalesce(bool_and(polpermissive) AND bool_or(polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true'), false)
        FROM pg_policy
        WHERE polrelid = t AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END));
END $$;

-- Takes the locks for writing some definitions. The tables come first, so that no writer waits for one while it holds
-- its share of the lock on all views, behind which an erasure would queue, and every other writer behind that.
CREATE FUNCTION operator.begin_writing(ids integer[], views_lock bigint, server_url text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id integer;
    _table regclass;
BEGIN
    SET LOCAL lock_timeout = '1s';
    FOREACH _id IN ARRAY ids LOOP
        -- A swap holds this lock while it moves the table, so the name is read only after it.
        EXECUTE format('LOCK operator.versions_%s IN ROW EXCLUSIVE MODE', _id);
        SELECT rows_table INTO _table FROM operator.views
        WHERE id = _id AND rows_table = to_regclass(format('%I.%I', table_schema, table_name));
        IF NOT FOUND THEN
            RAISE undefined_table;
        END IF;
        EXECUTE format('LOCK %s IN ROW EXCLUSIVE MODE', _table);
        IF NOT operator.sees_every_row(_table) THEN
            RAISE SQLSTATE 'OP001';
        END IF;
    END LOOP;
    SET LOCAL lock_timeout = 0;
    PERFORM pg_advisory_xact_lock_shared(views_lock);
    SET LOCAL lock_timeout = '5s';
    PERFORM operator.require_server(server_url);
END $$;

-- Stops a process whose FHIR server is no longer the one that the views copy.
CREATE FUNCTION operator.require_server(server_url text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM operator.server WHERE url = server_url) THEN
        RAISE SQLSTATE 'OP002';
    END IF;
END $$;

-- Gives a role whatever the operator has made that the role cannot alter.
CREATE FUNCTION operator.hand_over(new_owner regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _object text;
BEGIN
    FOREACH _object IN ARRAY ARRAY(
        SELECT 'SCHEMA operator' FROM pg_namespace
        WHERE nspname = 'operator' AND NOT has_schema_privilege(new_owner::oid, oid, 'CREATE')
        UNION ALL
        SELECT 'TABLE ' || oid::regclass FROM pg_class
        WHERE relkind IN ('r', 'v') AND NOT pg_has_role(new_owner::oid, relowner, 'USAGE') AND (
            relnamespace = 'operator'::regnamespace OR oid IN (
                SELECT unnest(ARRAY[rows_table, to_regclass(format('%I.%I', table_schema, table_name || '_projection'))])
                FROM operator.views WHERE state <> 'retired'))
        UNION ALL
        SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc
        WHERE pronamespace = 'operator'::regnamespace AND NOT pg_has_role(new_owner::oid, proowner, 'USAGE'))
    LOOP
        EXECUTE format('ALTER %s OWNER TO %s', _object, new_owner);
    END LOOP;
END $$;
