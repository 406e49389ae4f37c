-- The FHIR server that the views copy.
CREATE TABLE operator.server (
    one     boolean PRIMARY KEY DEFAULT true CHECK (one),
    url     text NOT NULL,
    dialect text
);

-- Every definition that a view has had. One that is not retired owns operator.versions_<id> and a table of rows.
CREATE TABLE operator.views (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          text NOT NULL,
    resource_type text NOT NULL,
    hash          text NOT NULL,
    definition    text NOT NULL,
    state         text NOT NULL CHECK (state IN ('building', 'live', 'retired')),
    table_schema  text NOT NULL,
    table_name    text NOT NULL,
    checkpoint    timestamptz,
    loaded_until  timestamptz,
    loaded        boolean NOT NULL DEFAULT false,
    -- The checkpoint at which the server began to refuse _history, if it does.
    history_from  timestamptz,
    claimed_at    timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX ON operator.views (name, state) WHERE state <> 'retired';

-- What may never be stored again, as SHA-256 of Type/id.
CREATE TABLE operator.erased (digest bytea PRIMARY KEY);

CREATE TABLE operator.erasures (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    erased_at timestamptz NOT NULL DEFAULT now(),
    actor     text NOT NULL,
    subjects  integer NOT NULL,
    tables    jsonb NOT NULL
);

CREATE FUNCTION operator.digest(resource_type text, id text) RETURNS bytea LANGUAGE sql STABLE
    AS $$ SELECT sha256(convert_to(resource_type || '/' || id, 'UTF8')) $$;

-- Of a batch, the ids that were erased themselves, and the others that refer to an erased Patient.
CREATE FUNCTION operator.suppressed(resource_type text, ids text[], patients text[], OUT blocked text[], OUT hidden text[])
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
BEGIN
    blocked := '{}';
    hidden := '{}';
    IF EXISTS (SELECT FROM operator.erased) THEN
        blocked := ARRAY(SELECT i.id FROM unnest(ids) i (id) JOIN operator.erased e ON e.digest = operator.digest(resource_type, i.id));
        hidden := ARRAY(
            SELECT DISTINCT i.id FROM unnest(ids, patients) i (id, refs), unnest(string_to_array(i.refs, ' ')) p (id)
            JOIN operator.erased e ON e.digest = operator.digest('Patient', p.id));
    END IF;
END $$;

CREATE TABLE operator.leases (
    job     text PRIMARY KEY,
    holder  text NOT NULL,
    expires timestamptz NOT NULL,
    -- Counts the other replicas' requests for an early run.
    asked   bigint NOT NULL DEFAULT 0
);

CREATE TABLE operator.jobs (
    job          text PRIMARY KEY,
    last_run     json NOT NULL,
    last_success timestamptz
);

CREATE TABLE operator.runs (
    job     text NOT NULL,
    started timestamptz NOT NULL,
    seconds double precision NOT NULL,
    changes integer NOT NULL,
    failed  boolean NOT NULL,
    -- For a sweep, how long before its end the last successful one began.
    lag     double precision NOT NULL
);
CREATE INDEX ON operator.runs (job, started);

CREATE TABLE operator.pauses (
    name   text PRIMARY KEY,
    actor  text NOT NULL,
    reason text NOT NULL,
    since  timestamptz NOT NULL DEFAULT now(),
    until  timestamptz
);

CREATE TABLE operator.audit (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL,
    actor  text NOT NULL,
    reason text NOT NULL,
    change json NOT NULL,
    error  text NOT NULL
);
CREATE INDEX ON operator.audit (id) WHERE change->>'action' <> 'renew';

-- When each managed Subscription was last seen delivering, on the FHIR server's clock.
CREATE TABLE operator.sightings (
    name            text PRIMARY KEY,
    subscription_id text NOT NULL,
    delivering_at   timestamptz NOT NULL
);

CREATE TABLE operator.gaps (
    name  text NOT NULL,
    since timestamptz NOT NULL,
    until timestamptz,
    PRIMARY KEY (name, since)
);

-- A plan that is being subscribed, or was.
CREATE TABLE operator.claims (
    plan       text PRIMARY KEY,
    claimed_at timestamptz NOT NULL DEFAULT now(),
    settled_at timestamptz
);
