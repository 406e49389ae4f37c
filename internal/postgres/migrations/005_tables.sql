-- The columns that a live table has been given ahead of the swap that fills them.
ALTER TABLE operator.views ADD ahead text[] NOT NULL DEFAULT '{}';

-- Counts, as the caller, the rows that they may see. It is NULL for one who may see none.
CREATE FUNCTION operator.count_rows(t regclass) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _count bigint;
BEGIN
    IF has_any_column_privilege(t, 'SELECT') THEN
        EXECUTE format('SELECT count(*) FROM %s', t) INTO _count;
    END IF;
    RETURN _count;
END $$;
GRANT EXECUTE ON FUNCTION operator.count_rows TO PUBLIC;
