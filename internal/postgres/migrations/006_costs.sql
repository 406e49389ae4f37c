ALTER TABLE operator.views
    -- The spans of time that a first load has finished.
    ADD loaded_spans tstzmultirange NOT NULL DEFAULT '{}',
    -- The stretches of recent history that are stored, each with its number of versions.
    ADD overlap      jsonb,
    -- When each span of time was last verified.
    ADD verified     jsonb;
UPDATE operator.views SET loaded_spans = tstzmultirange(tstzrange('epoch', loaded_until)) WHERE loaded_until > 'epoch';
ALTER TABLE operator.views DROP loaded_until;

-- The routine renewals of one run take one record, with the Type/id of each plan here.
ALTER TABLE operator.audit ADD plans text[];
