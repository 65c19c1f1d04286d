INSERT INTO clients VALUES (gen_random_uuid(), 'bench', '{https://client.example/callback}');
