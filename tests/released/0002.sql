BEGIN TRANSACTION;
CREATE TABLE purra_alembic_version (
	version_num VARCHAR(32) NOT NULL, oldest_revision TEXT, 
	CONSTRAINT purra_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "purra_alembic_version" VALUES('0002','0002');
CREATE TABLE purra_asks (
	request_id TEXT NOT NULL, 
	owner TEXT, 
	held_until BIGINT, 
	checkpoint TEXT NOT NULL, 
	PRIMARY KEY (request_id), 
	FOREIGN KEY(request_id) REFERENCES purra_requests (id)
);
INSERT INTO "purra_asks" VALUES('req_j2q9c1wp6k6s',NULL,NULL,'{"ticket":"A NUL \u0000, half a pair \ud800, a \"quote\", a \\ and 是"}');
CREATE TABLE purra_definitions (
	id TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "purra_definitions" VALUES('1ff5233c53d3d8bdf091','{"instructions":"","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}}]}');
INSERT INTO "purra_definitions" VALUES('0d17a695d0455d5a0ec5','{"instructions":"","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}},{"name":"book","description":"Book a room.","parameters":{"additionalProperties":false,"properties":{},"type":"object"}}]}');
INSERT INTO "purra_definitions" VALUES('e680adad4df94ae20828','{"instructions":"","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}},{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"amount":{"type":"integer"}},"required":["amount"],"type":"object"}}]}');
INSERT INTO "purra_definitions" VALUES('ffa7aae16831ed679ece','{"instructions":"","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}},{"name":"wire","description":"Send money.","parameters":{"additionalProperties":false,"properties":{"amount":{"type":"integer"}},"required":["amount"],"type":"object"}}]}');
INSERT INTO "purra_definitions" VALUES('51cce5cf36165cee2945','{"instructions":"","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}},{"name":"helper","description":"Helps.","parameters":{"type":"object","properties":{"task":{"type":"string","description":"The whole task: the agent sees nothing else."}},"required":["task"],"additionalProperties":false}}]}');
INSERT INTO "purra_definitions" VALUES('da980307ff7a199731e1','{"instructions":"Before you use any tool but ask_user, call submit_plan with the steps that you will take. Then work through them, and call complete_step after each. You may submit a new plan.","tools":[{"name":"ask_user","description":"Ask the person for information that you need and cannot find out. Their answers are this call''s result. Put related questions in one call.","parameters":{"type":"object","properties":{"questions":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{"id":{"type":"string","description":"Short unique key for the answer."},"prompt":{"type":"string","description":"The question, as shown."},"type":{"type":"string","enum":["text","choice","multi","boolean","integer","number","date"],"description":"Default: choice if there are choices, else text."},"choices":{"type":"array","items":{"type":"string"},"maxItems":100,"description":"Only for choice (pick one) and multi (pick several)."},"allow_other":{"type":"boolean","description":"Also accept an answer that is not among the choices."},"required":{"type":"boolean","description":"False allows skipping it."},"default":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"array","items":{"type":"string"}}],"description":"A valid answer to suggest."}},"required":["id","prompt"],"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}},{"name":"submit_plan","description":"Submit your plan as a list of short steps, or replace it with a new one.","parameters":{"type":"object","properties":{"steps":{"type":"array","items":{"type":"string","pattern":"\\S"},"minItems":1,"maxItems":100}},"required":["steps"],"additionalProperties":false}},{"name":"complete_step","description":"Mark a step of the plan as done.","parameters":{"type":"object","properties":{"step":{"type":"integer","description":"The step''s number, counted from 1."}},"required":["step"],"additionalProperties":false}}]}');
CREATE TABLE purra_deliveries (
	num INTEGER NOT NULL, 
	receiver_id TEXT NOT NULL, 
	id TEXT NOT NULL, 
	type TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	request_id TEXT, 
	run_id TEXT, 
	attempts INTEGER NOT NULL, 
	due_at BIGINT, 
	error TEXT, 
	PRIMARY KEY (num), 
	CONSTRAINT purra_deliveries_about CHECK ((request_id IS NULL) <> (run_id IS NULL)), 
	FOREIGN KEY(receiver_id) REFERENCES purra_receivers (id) ON DELETE CASCADE, 
	FOREIGN KEY(request_id) REFERENCES purra_requests (id) ON DELETE CASCADE, 
	FOREIGN KEY(run_id) REFERENCES purra_runs (id) ON DELETE CASCADE
);
INSERT INTO "purra_deliveries" VALUES(1,'3b3a111ce5f55518d3202b10064c1511','req_hbgrpjb45pkz_opened','request.opened',1798156800000000,'req_hbgrpjb45pkz',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(2,'3b3a111ce5f55518d3202b10064c1511','req_hf7pb12d5mm2_opened','request.opened',1798156800000000,'req_hf7pb12d5mm2',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(3,'3b3a111ce5f55518d3202b10064c1511','req_cyhxeq1v2s0h_opened','request.opened',1798156800000000,'req_cyhxeq1v2s0h',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(4,'3b3a111ce5f55518d3202b10064c1511','req_ffqpe0zbv0g0_opened','request.opened',1798156800000000,'req_ffqpe0zbv0g0',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(5,'3b3a111ce5f55518d3202b10064c1511','req_6w15k819psag_opened','request.opened',1798156800000000,'req_6w15k819psag',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(6,'3b3a111ce5f55518d3202b10064c1511','req_gntex64are14_opened','request.opened',1798156800000000,'req_gntex64are14',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(7,'3b3a111ce5f55518d3202b10064c1511','req_q0g9gmskexvp_opened','request.opened',1798156800000000,'req_q0g9gmskexvp',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(8,'3b3a111ce5f55518d3202b10064c1511','req_1c4y6xffjdgt_opened','request.opened',1798156800000000,'req_1c4y6xffjdgt',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(9,'3b3a111ce5f55518d3202b10064c1511','req_d6841y5b7xht_opened','request.opened',1798156800000000,'req_d6841y5b7xht',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(10,'3b3a111ce5f55518d3202b10064c1511','req_d6841y5b7xht_settled','request.settled',1798156800000000,'req_d6841y5b7xht',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(11,'3b3a111ce5f55518d3202b10064c1511','req_f4j2jp2rt5tv_opened','request.opened',1798156800000000,'req_f4j2jp2rt5tv',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(12,'3b3a111ce5f55518d3202b10064c1511','req_f4j2jp2rt5tv_settled','request.settled',1798156800000000,'req_f4j2jp2rt5tv',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(13,'3b3a111ce5f55518d3202b10064c1511','req_ph217gjj4e0x_opened','request.opened',1798156800000000,'req_ph217gjj4e0x',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(14,'3b3a111ce5f55518d3202b10064c1511','req_abfg0nqmpq5b_opened','request.opened',1798156800000000,'req_abfg0nqmpq5b',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(15,'3b3a111ce5f55518d3202b10064c1511','req_j2q9c1wp6k6s_opened','request.opened',1798156800000000,'req_j2q9c1wp6k6s',NULL,0,0,NULL);
INSERT INTO "purra_deliveries" VALUES(16,'3b3a111ce5f55518d3202b10064c1511','run_m7trvb13w4xv_failed_5','run.failed',1798156800000000,NULL,'run_m7trvb13w4xv',0,0,NULL);
CREATE TABLE purra_grants (
	id TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	preset_id TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	granted_by TEXT, 
	created_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "purra_grants" VALUES('grant_vb1v3v1k9me3','acme/是','granted','pay','finance',1798156800000000);
CREATE TABLE purra_journal (
	root BIGINT NOT NULL, 
	seq INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	tag TEXT NOT NULL, 
	version SMALLINT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (root, seq), 
	FOREIGN KEY(root) REFERENCES purra_runs (num)
);
INSERT INTO "purra_journal" VALUES(1,1,1798156800000000,'begun',1,'{"preset":["question","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"question","limits":{"max_model_calls":100,"max_cost_usd":1.0,"deadline":1798329600000000,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(1,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(1,3,1798156800000000,'reserved',1,'{"cap":500,"rates":[1000.0,2000.0]}');
INSERT INTO "purra_journal" VALUES(1,4,1798156800000000,'wrote',1,'{"text":"A NUL \u0000, half a pair \ud800, a \"quote\", a \\ and 是"}');
INSERT INTO "purra_journal" VALUES(1,5,1798156800000000,'replied',1,'{"tokens":[100,10,50,0],"cost":0.12,"calls":[["533s9mw02","ask_user","{\"questions\": [{\"id\": \"env\", \"prompt\": \"Where?\"}]}","c_1"]],"opaque":{"signature":"abc"},"model":"script"}');
INSERT INTO "purra_journal" VALUES(1,6,1798156800000000,'started',1,'{"call":"533s9mw02"}');
INSERT INTO "purra_journal" VALUES(1,7,1798156800000000,'opened',1,'{"request":"req_hbgrpjb45pkz","kind":"question","body":{"agent_path":["question"],"questions":[{"id":"env","prompt":"Where?"}]},"call":"533s9mw02"}');
INSERT INTO "purra_journal" VALUES(1,8,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(2,1,1798156800000000,'begun',1,'{"preset":["booking","1"],"definition":"0d17a695d0455d5a0ec5","prompt":"booking","limits":{"max_model_calls":100,"on_exhausted":"fail"},"context":{"guest":"guest-1"}}');
INSERT INTO "purra_journal" VALUES(2,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(2,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(2,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["16qnetq8q","book",{}]]}');
INSERT INTO "purra_journal" VALUES(2,5,1798156800000000,'started',1,'{"call":"16qnetq8q"}');
INSERT INTO "purra_journal" VALUES(2,6,1798156800000000,'asked',1,'{"call":"16qnetq8q","questions":[{"id":"day","prompt":"Which day?","type":"date"}],"state":{"room":7}}');
INSERT INTO "purra_journal" VALUES(2,7,1798156800000000,'opened',1,'{"request":"req_hf7pb12d5mm2","kind":"question","body":{"agent_path":["booking"],"questions":[{"id":"day","prompt":"Which day?","type":"date"}]},"call":"16qnetq8q"}');
INSERT INTO "purra_journal" VALUES(2,8,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(3,1,1798156800000000,'begun',1,'{"preset":["budget","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"budget","limits":{"max_model_calls":1,"on_exhausted":"ask"}}');
INSERT INTO "purra_journal" VALUES(3,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(3,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(3,4,1798156800000000,'warned',1,'{"budget":"max_model_calls","used":1,"limit":1}');
INSERT INTO "purra_journal" VALUES(3,5,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["6vnwrj873","missing",{}]]}');
INSERT INTO "purra_journal" VALUES(3,6,1798156800000000,'finished',1,'{"call":"6vnwrj873","content":"There is no tool named ''missing''. The tools on offer: ask_user.","is_error":true}');
INSERT INTO "purra_journal" VALUES(3,7,1798156800000000,'opened',1,'{"request":"req_cyhxeq1v2s0h","kind":"budget","body":{"agent_path":["budget"],"budget":{"name":"max_model_calls","used":1,"limit":1},"detail":"The budget max_model_calls is spent: 1 used of 1."}}');
INSERT INTO "purra_journal" VALUES(3,8,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(4,1,1798156800000000,'begun',1,'{"preset":["expiring","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"expiring","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(4,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(4,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(4,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["xvcbmtfy4","ask_user",{"questions":[{"id":"env","prompt":"Which environment?","default":"staging"}]}]]}');
INSERT INTO "purra_journal" VALUES(4,5,1798156800000000,'started',1,'{"call":"xvcbmtfy4"}');
INSERT INTO "purra_journal" VALUES(4,6,1798156800000000,'opened',1,'{"request":"req_ffqpe0zbv0g0","kind":"question","body":{"agent_path":["expiring"],"questions":[{"id":"env","prompt":"Which environment?","default":"staging"}]},"call":"xvcbmtfy4","expires_at":1798156860000000}');
INSERT INTO "purra_journal" VALUES(4,7,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(5,1,1798156800000000,'begun',1,'{"preset":["approval","1"],"definition":"e680adad4df94ae20828","prompt":"approval","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(5,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(5,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(5,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["ss7mm6mns","pay",{"amount":10}]]}');
INSERT INTO "purra_journal" VALUES(5,5,1798156800000000,'opened',1,'{"request":"req_6w15k819psag","kind":"approval","body":{"agent_path":["approval"],"call":{"name":"pay","arguments":{"amount":10},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_dravcpyz07cr-ss7mm6mns"}},"call":"ss7mm6mns"}');
INSERT INTO "purra_journal" VALUES(5,6,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(6,1,1798156800000000,'begun',1,'{"preset":["reconcile","1"],"definition":"ffa7aae16831ed679ece","prompt":"reconcile","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(6,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(6,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(6,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["w7pky6w91","wire",{"amount":1}]]}');
INSERT INTO "purra_journal" VALUES(6,5,1798156800000000,'started',1,'{"call":"w7pky6w91"}');
INSERT INTO "purra_journal" VALUES(6,6,1798156800000000,'cut',1,'{"call":"w7pky6w91","cause":"unknown","message":"The line dropped."}');
INSERT INTO "purra_journal" VALUES(6,7,1798156800000000,'opened',1,'{"request":"req_gntex64are14","kind":"reconcile","body":{"agent_path":["reconcile"],"call":{"name":"wire","arguments":{"amount":1},"risk":"low","idempotency_key":"run_jws7ftsv5330-w7pky6w91","may_be_running":false},"detail":"The call to wire was cut short because it could not tell its own outcome (The line dropped.). It may or may not have had its effect, and it is no longer running here."},"call":"w7pky6w91"}');
INSERT INTO "purra_journal" VALUES(6,8,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(7,1,1798156800000000,'begun',1,'{"preset":["tree","1"],"definition":"51cce5cf36165cee2945","prompt":"tree","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(7,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(7,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(7,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["k2g5vzrvt","helper",{"task":"Help"}]]}');
INSERT INTO "purra_journal" VALUES(7,5,1798156800000000,'started',1,'{"call":"k2g5vzrvt"}');
INSERT INTO "purra_journal" VALUES(7,6,1798156800000000,'begun',1,'{"run":"run_wn3r6ne4a8y6","preset":["child","1"],"definition":"51cce5cf36165cee2945","prompt":"Help","call":"k2g5vzrvt"}');
INSERT INTO "purra_journal" VALUES(7,7,1798156800000000,'reserved',1,'{"run":"run_wn3r6ne4a8y6"}');
INSERT INTO "purra_journal" VALUES(7,8,1798156800000000,'replied',1,'{"run":"run_wn3r6ne4a8y6","tokens":[10,5],"calls":[["wkgtcexhw","helper",{"task":"Help"}]]}');
INSERT INTO "purra_journal" VALUES(7,9,1798156800000000,'started',1,'{"run":"run_wn3r6ne4a8y6","call":"wkgtcexhw"}');
INSERT INTO "purra_journal" VALUES(7,10,1798156800000000,'begun',1,'{"run":"run_6nx3z7c4nn4d","preset":["leaf","1"],"definition":"e680adad4df94ae20828","prompt":"Help","call":"wkgtcexhw"}');
INSERT INTO "purra_journal" VALUES(7,11,1798156800000000,'reserved',1,'{"run":"run_6nx3z7c4nn4d"}');
INSERT INTO "purra_journal" VALUES(7,12,1798156800000000,'replied',1,'{"run":"run_6nx3z7c4nn4d","tokens":[10,5],"calls":[["kw2dg3jt1","pay",{"amount":40}]]}');
INSERT INTO "purra_journal" VALUES(7,13,1798156800000000,'opened',1,'{"run":"run_6nx3z7c4nn4d","request":"req_q0g9gmskexvp","kind":"approval","body":{"agent_path":["tree","child","leaf"],"call":{"name":"pay","arguments":{"amount":40},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_2qh5xnmdpg5f-kw2dg3jt1"}},"call":"kw2dg3jt1"}');
INSERT INTO "purra_journal" VALUES(7,14,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(10,1,1798156800000000,'begun',1,'{"preset":["plan","1"],"definition":"da980307ff7a199731e1","prompt":"plan","mode":"planned","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(10,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(10,3,1798156800000000,'reserved',1,'{"prior_size":175}');
INSERT INTO "purra_journal" VALUES(10,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["vmb9hp82d","submit_plan",{"steps":["Build","Ship"]}]]}');
INSERT INTO "purra_journal" VALUES(10,5,1798156800000000,'started',1,'{"call":"vmb9hp82d"}');
INSERT INTO "purra_journal" VALUES(10,6,1798156800000000,'planned',1,'{"steps":["Build","Ship"]}');
INSERT INTO "purra_journal" VALUES(10,7,1798156800000000,'finished',1,'{"call":"vmb9hp82d","content":"0 of 2 steps are done. Next is 1: Build"}');
INSERT INTO "purra_journal" VALUES(10,8,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(10,9,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["rerzqjxtc","complete_step",{"step":1}]]}');
INSERT INTO "purra_journal" VALUES(10,10,1798156800000000,'started',1,'{"call":"rerzqjxtc"}');
INSERT INTO "purra_journal" VALUES(10,11,1798156800000000,'stepped',1,'{"step":1}');
INSERT INTO "purra_journal" VALUES(10,12,1798156800000000,'finished',1,'{"call":"rerzqjxtc","content":"1 of 2 steps are done. Next is 2: Ship"}');
INSERT INTO "purra_journal" VALUES(10,13,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(10,14,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["be1vrtv28","ask_user",{"questions":[{"id":"env","prompt":"Which environment?"}]}]]}');
INSERT INTO "purra_journal" VALUES(10,15,1798156800000000,'started',1,'{"call":"be1vrtv28"}');
INSERT INTO "purra_journal" VALUES(10,16,1798156800000000,'opened',1,'{"request":"req_1c4y6xffjdgt","kind":"question","body":{"agent_path":["plan"],"questions":[{"id":"env","prompt":"Which environment?"}]},"call":"be1vrtv28"}');
INSERT INTO "purra_journal" VALUES(10,17,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(11,1,1798156800000000,'begun',1,'{"preset":["edited","1"],"definition":"e680adad4df94ae20828","prompt":"edited","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(11,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(11,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(11,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["5arbm41tf","pay",{"amount":20}]]}');
INSERT INTO "purra_journal" VALUES(11,5,1798156800000000,'opened',1,'{"request":"req_d6841y5b7xht","kind":"approval","body":{"agent_path":["edited"],"call":{"name":"pay","arguments":{"amount":20},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_ccs1x491fc1h-5arbm41tf"}},"call":"5arbm41tf"}');
INSERT INTO "purra_journal" VALUES(11,6,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(11,7,1798156800000000,'settled',1,'{"request":"req_d6841y5b7xht","decision":{"verb":"approve","arguments":{"amount":21}},"key":"edit-1","by":"finance"}');
INSERT INTO "purra_journal" VALUES(11,8,1798156800000000,'moved',1,'{"status":"ready"}');
INSERT INTO "purra_journal" VALUES(12,1,1798156800000000,'begun',1,'{"preset":["granted","1"],"definition":"e680adad4df94ae20828","prompt":"granted","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(12,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(12,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(12,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["sd08vd1fw","pay",{"amount":30}]]}');
INSERT INTO "purra_journal" VALUES(12,5,1798156800000000,'opened',1,'{"request":"req_f4j2jp2rt5tv","kind":"approval","body":{"agent_path":["granted"],"call":{"name":"pay","arguments":{"amount":30},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_y3zcjkvxzeqm-sd08vd1fw"}},"call":"sd08vd1fw"}');
INSERT INTO "purra_journal" VALUES(12,6,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(12,7,1798156800000000,'settled',1,'{"request":"req_f4j2jp2rt5tv","decision":{"verb":"approve","remember":"always"},"key":"ebe3e192bce65032","by":"finance"}');
INSERT INTO "purra_journal" VALUES(12,8,1798156800000000,'moved',1,'{"status":"ready"}');
INSERT INTO "purra_journal" VALUES(12,9,1798156800000000,'moved',1,'{"status":"running","fence":2}');
INSERT INTO "purra_journal" VALUES(12,10,1798156800000000,'started',1,'{"call":"sd08vd1fw","risk":"high","allowed_by":"approval"}');
INSERT INTO "purra_journal" VALUES(12,11,1798156800000000,'finished',1,'{"call":"sd08vd1fw","content":"paid"}');
INSERT INTO "purra_journal" VALUES(12,12,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(12,13,1798156800000000,'wrote',1,'{"text":"paid"}');
INSERT INTO "purra_journal" VALUES(12,14,1798156800000000,'replied',1,'{"tokens":[10,5]}');
INSERT INTO "purra_journal" VALUES(12,15,1798156800000000,'closed',1,'{"request":"req_f4j2jp2rt5tv","state":"resumed"}');
INSERT INTO "purra_journal" VALUES(12,16,1798156800000000,'moved',1,'{"status":"completed"}');
INSERT INTO "purra_journal" VALUES(13,1,1798156800000000,'begun',1,'{"preset":["cancelled","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"cancelled","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(13,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(13,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(13,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["9vveqpf0r","ask_user",{"questions":[{"id":"env","prompt":"Which environment?"}]}]]}');
INSERT INTO "purra_journal" VALUES(13,5,1798156800000000,'started',1,'{"call":"9vveqpf0r"}');
INSERT INTO "purra_journal" VALUES(13,6,1798156800000000,'opened',1,'{"request":"req_ph217gjj4e0x","kind":"question","body":{"agent_path":["cancelled"],"questions":[{"id":"env","prompt":"Which environment?"}]},"call":"9vveqpf0r"}');
INSERT INTO "purra_journal" VALUES(13,7,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(13,8,1798156800000000,'closed',1,'{"request":"req_ph217gjj4e0x","state":"cancelled"}');
INSERT INTO "purra_journal" VALUES(13,9,1798156800000000,'moved',1,'{"status":"cancelled"}');
INSERT INTO "purra_journal" VALUES(14,1,1798156800000000,'begun',1,'{"preset":["chat","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"Hi","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(14,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(14,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(14,4,1798156800000000,'wrote',1,'{"text":"Hello"}');
INSERT INTO "purra_journal" VALUES(14,5,1798156800000000,'replied',1,'{"tokens":[10,5]}');
INSERT INTO "purra_journal" VALUES(14,6,1798156800000000,'moved',1,'{"status":"completed"}');
INSERT INTO "purra_journal" VALUES(15,1,1798156800000000,'begun',1,'{"preset":["chat","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"chat","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(15,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(15,3,1798156800000000,'reserved',1,'{"prior_size":7}');
INSERT INTO "purra_journal" VALUES(15,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["sch4eesn8","ask_user",{"questions":[{"id":"env","prompt":"Which environment?"}]}]]}');
INSERT INTO "purra_journal" VALUES(15,5,1798156800000000,'started',1,'{"call":"sch4eesn8"}');
INSERT INTO "purra_journal" VALUES(15,6,1798156800000000,'opened',1,'{"request":"req_abfg0nqmpq5b","kind":"question","body":{"agent_path":["chat"],"questions":[{"id":"env","prompt":"Which environment?"}]},"call":"sch4eesn8"}');
INSERT INTO "purra_journal" VALUES(15,7,1798156800000000,'moved',1,'{"status":"waiting"}');
INSERT INTO "purra_journal" VALUES(16,1,1798156800000000,'begun',1,'{"preset":["ready","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"ready","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(17,1,1798156800000000,'begun',1,'{"preset":["failed","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"failed","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(17,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(17,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(17,4,1798156800000000,'lost',1,'{"tokens":[0,0],"cause":"error","message":"The model raised RuntimeError(''The provider is down.'')."}');
INSERT INTO "purra_journal" VALUES(17,5,1798156800000000,'moved',1,'{"status":"failed","error":{"code":"model_error","message":"The model raised RuntimeError(''The provider is down.'')."}}');
INSERT INTO "purra_journal" VALUES(18,1,1798156800000000,'begun',1,'{"preset":["stopped","1"],"definition":"1ff5233c53d3d8bdf091","prompt":"stopped","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(18,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(18,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(18,4,1798156800000000,'wrote',1,'{"text":"Half a"}');
INSERT INTO "purra_journal" VALUES(18,5,1798156800000000,'lost',1,'{"tokens":[2,2],"estimated":true,"cause":"stop"}');
INSERT INTO "purra_journal" VALUES(18,6,1798156800000000,'moved',1,'{"status":"stopped"}');
INSERT INTO "purra_journal" VALUES(19,1,1798156800000000,'begun',1,'{"preset":["crashed","1"],"definition":"ffa7aae16831ed679ece","prompt":"crashed","limits":{"max_model_calls":100,"on_exhausted":"fail"}}');
INSERT INTO "purra_journal" VALUES(19,2,1798156800000000,'moved',1,'{"status":"running","fence":1}');
INSERT INTO "purra_journal" VALUES(19,3,1798156800000000,'reserved',1,'{}');
INSERT INTO "purra_journal" VALUES(19,4,1798156800000000,'replied',1,'{"tokens":[10,5],"calls":[["ts7krknhy","wire",{"amount":2}]]}');
INSERT INTO "purra_journal" VALUES(19,5,1798156800000000,'started',1,'{"call":"ts7krknhy"}');
CREATE TABLE purra_keys (
	scope TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	id TEXT NOT NULL, 
	PRIMARY KEY (scope, kind, "key")
);
INSERT INTO "purra_keys" VALUES('acme/是','run','question','6d6ca52ed3519c9caf99237c1b77d7a6','run_ev7z1nbjgtxf');
INSERT INTO "purra_keys" VALUES('acme/是','run','booking','67c500d5c7445fbce8e6f920dc4bbbb8','run_0h11tzw5mv82');
INSERT INTO "purra_keys" VALUES('acme/是','run','budget','6928fdbe200b3de54e47692184a9081b','run_2zxe1jc32whk');
INSERT INTO "purra_keys" VALUES('acme/是','run','expiring','ca3496bc592cc7a3463afdeda3ac7073','run_6d5nr24qh49h');
INSERT INTO "purra_keys" VALUES('acme/是','run','approval','54de280ca0b7d23f2967f7761bd8e1cf','run_dravcpyz07cr');
INSERT INTO "purra_keys" VALUES('acme/是','run','reconcile','4ee2137acd308d0e0228020ac3a07579','run_jws7ftsv5330');
INSERT INTO "purra_keys" VALUES('acme/是','run','tree','ec545c4839b455042abf79ea8201df2a','run_2qh5xnmdpg5f');
INSERT INTO "purra_keys" VALUES('acme/是','run','plan','dbf9868785714c2519824d5a01bea297','run_8682vx81zqsm');
INSERT INTO "purra_keys" VALUES('acme/是','run','edited','7e0989c040d0436dcace5f013c884693','run_ccs1x491fc1h');
INSERT INTO "purra_keys" VALUES('acme/是','run','granted','7804505e6feac9b3e30791072377734b','run_y3zcjkvxzeqm');
INSERT INTO "purra_keys" VALUES('acme/是','run','cancelled','06234c1cf33df85364aedb5de2e65dc2','run_bck9zxxgckx8');
INSERT INTO "purra_keys" VALUES('acme/是','run','first turn','fdda60cb3869b17ede5fda4d458c1568','run_463swenz0fr0');
INSERT INTO "purra_keys" VALUES('acme/是','run','chat','dff0bd1de0982319b8f746e57331349f','run_4xaznev4n92h');
INSERT INTO "purra_keys" VALUES('acme/是','run','ready','40ec7f71ea684c8b976e79e8e425f877','run_6r2mrhc6gsy7');
INSERT INTO "purra_keys" VALUES('acme/是','request','before','8c4382deef792fbaac96d49636ac6771','req_j2q9c1wp6k6s');
INSERT INTO "purra_keys" VALUES('acme/是','run','failed','33d04bd775e7b6c6436742508b41fa69','run_m7trvb13w4xv');
INSERT INTO "purra_keys" VALUES('acme/是','run','stopped','15b0fb141b7672221ecefd53ca5a29ea','run_0kr4arm1q9ps');
INSERT INTO "purra_keys" VALUES('acme/是','run','crashed','899d71890d9b69936852c110874fbfbe','run_xdne017nst9d');
CREATE TABLE purra_receipts (
	writer TEXT NOT NULL, 
	serial BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (writer)
);
CREATE TABLE purra_receivers (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	scope TEXT, paused_until BIGINT, gone_at BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "purra_receivers" VALUES('3b3a111ce5f55518d3202b10064c1511','audit',NULL,NULL,NULL);
CREATE TABLE purra_requests (
	num INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	root_id TEXT, 
	run_id TEXT, 
	scope TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	settlement TEXT, 
	created_at BIGINT NOT NULL, 
	settled_at BIGINT, 
	changed_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	due_at BIGINT, 
	PRIMARY KEY (num), 
	CONSTRAINT purra_requests_kind CHECK (kind = 'question' OR kind = 'approval' OR kind = 'budget' OR kind = 'reconcile'), 
	CONSTRAINT purra_requests_settled CHECK (state = 'cancelled' OR (state IN ('waiting', 'expired')) = (settlement IS NULL)), 
	CONSTRAINT purra_requests_state CHECK (state = 'waiting' OR state = 'ready' OR state = 'resuming' OR state = 'resumed' OR state = 'expired' OR state = 'cancelled'), 
	FOREIGN KEY(root_id) REFERENCES purra_runs (id)
);
INSERT INTO "purra_requests" VALUES(1,'req_hbgrpjb45pkz','run_ev7z1nbjgtxf','run_ev7z1nbjgtxf','acme/是','question','waiting',1,'{"agent_path":["question"],"questions":[{"id":"env","prompt":"Where?"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(2,'req_hf7pb12d5mm2','run_0h11tzw5mv82','run_0h11tzw5mv82','acme/是','question','waiting',1,'{"agent_path":["booking"],"questions":[{"id":"day","prompt":"Which day?","type":"date"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(3,'req_cyhxeq1v2s0h','run_2zxe1jc32whk','run_2zxe1jc32whk','acme/是','budget','waiting',1,'{"agent_path":["budget"],"budget":{"name":"max_model_calls","used":1,"limit":1},"detail":"The budget max_model_calls is spent: 1 used of 1."}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(4,'req_ffqpe0zbv0g0','run_6d5nr24qh49h','run_6d5nr24qh49h','acme/是','question','waiting',1,'{"agent_path":["expiring"],"questions":[{"id":"env","prompt":"Which environment?","default":"staging"}]}',NULL,1798156800000000,NULL,1798156800000000,1798156860000000,1798156860000000);
INSERT INTO "purra_requests" VALUES(5,'req_6w15k819psag','run_dravcpyz07cr','run_dravcpyz07cr','acme/是','approval','waiting',1,'{"agent_path":["approval"],"call":{"name":"pay","arguments":{"amount":10},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_dravcpyz07cr-ss7mm6mns"}}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(6,'req_gntex64are14','run_jws7ftsv5330','run_jws7ftsv5330','acme/是','reconcile','waiting',1,'{"agent_path":["reconcile"],"call":{"name":"wire","arguments":{"amount":1},"risk":"low","idempotency_key":"run_jws7ftsv5330-w7pky6w91","may_be_running":false},"detail":"The call to wire was cut short because it could not tell its own outcome (The line dropped.). It may or may not have had its effect, and it is no longer running here."}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(7,'req_q0g9gmskexvp','run_2qh5xnmdpg5f','run_6nx3z7c4nn4d','acme/是','approval','waiting',1,'{"agent_path":["tree","child","leaf"],"call":{"name":"pay","arguments":{"amount":40},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_2qh5xnmdpg5f-kw2dg3jt1"}}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(8,'req_1c4y6xffjdgt','run_8682vx81zqsm','run_8682vx81zqsm','acme/是','question','waiting',1,'{"agent_path":["plan"],"questions":[{"id":"env","prompt":"Which environment?"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(9,'req_d6841y5b7xht','run_ccs1x491fc1h','run_ccs1x491fc1h','acme/是','approval','ready',2,'{"agent_path":["edited"],"call":{"name":"pay","arguments":{"amount":20},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_ccs1x491fc1h-5arbm41tf"}}','{"request":"req_d6841y5b7xht","decision":{"verb":"approve","arguments":{"amount":21}},"key":"edit-1","by":"finance"}',1798156800000000,1798156800000000,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(10,'req_f4j2jp2rt5tv','run_y3zcjkvxzeqm','run_y3zcjkvxzeqm','acme/是','approval','resumed',3,'{"agent_path":["granted"],"call":{"name":"pay","arguments":{"amount":30},"risk":"high","reason":"","can_remember":["run","always"],"idempotency_key":"run_y3zcjkvxzeqm-sd08vd1fw"}}','{"request":"req_f4j2jp2rt5tv","decision":{"verb":"approve","remember":"always"},"key":"ebe3e192bce65032","by":"finance"}',1798156800000000,1798156800000000,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(11,'req_ph217gjj4e0x','run_bck9zxxgckx8','run_bck9zxxgckx8','acme/是','question','cancelled',2,'{"agent_path":["cancelled"],"questions":[{"id":"env","prompt":"Which environment?"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(12,'req_abfg0nqmpq5b','run_4xaznev4n92h','run_4xaznev4n92h','acme/是','question','waiting',1,'{"agent_path":["chat"],"questions":[{"id":"env","prompt":"Which environment?"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
INSERT INTO "purra_requests" VALUES(13,'req_j2q9c1wp6k6s',NULL,NULL,'acme/是','question','waiting',1,'{"questions":[{"id":"env","prompt":"Where?"}]}',NULL,1798156800000000,NULL,1798156800000000,NULL,NULL);
CREATE TABLE purra_runs (
	num INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	root BIGINT, 
	parent_id TEXT, 
	scope TEXT NOT NULL, 
	preset_id TEXT NOT NULL, 
	preset_revision TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	title TEXT NOT NULL, 
	conversation TEXT, 
	turn INTEGER, 
	status TEXT, 
	summary TEXT NOT NULL, 
	seq INTEGER NOT NULL, 
	fence INTEGER NOT NULL, 
	owner TEXT, 
	runnable_at BIGINT, 
	strikes INTEGER NOT NULL, 
	blocked TEXT, 
	skipped_by TEXT, 
	due_at BIGINT, 
	created_at BIGINT NOT NULL, 
	ended_at BIGINT, 
	PRIMARY KEY (num), 
	CONSTRAINT purra_runs_runnable CHECK (root IS NOT NULL OR (status IN ('ready', 'running')) = (runnable_at IS NOT NULL)), 
	CONSTRAINT purra_runs_status CHECK (status = 'ready' OR status = 'running' OR status = 'waiting' OR status = 'stopped' OR status = 'failed' OR status = 'completed' OR status = 'cancelled'), 
	CONSTRAINT purra_runs_leased CHECK (owner IS NULL OR runnable_at IS NOT NULL), 
	FOREIGN KEY(definition) REFERENCES purra_definitions (id), 
	FOREIGN KEY(root) REFERENCES purra_runs (num)
);
INSERT INTO "purra_runs" VALUES(1,'run_ev7z1nbjgtxf',NULL,NULL,'acme/是','question','1','1ff5233c53d3d8bdf091','question',NULL,NULL,'waiting','{"usage":[100,10,1,1,false,50,0,0.12],"limits":{"max_model_calls":100,"max_cost_usd":1.0,"deadline":1798329600000000,"on_exhausted":"fail"},"active_time":0}',8,1,NULL,NULL,0,NULL,NULL,1798329600000000,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(2,'run_0h11tzw5mv82',NULL,NULL,'acme/是','booking','1','0d17a695d0455d5a0ec5','booking',NULL,NULL,'waiting','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',8,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(3,'run_2zxe1jc32whk',NULL,NULL,'acme/是','budget','1','1ff5233c53d3d8bdf091','budget',NULL,NULL,'waiting','{"usage":[10,5,1,0,false,0,0,null],"limits":{"max_model_calls":1,"on_exhausted":"ask"},"active_time":0}',8,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(4,'run_6d5nr24qh49h',NULL,NULL,'acme/是','expiring','1','1ff5233c53d3d8bdf091','expiring',NULL,NULL,'waiting','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',7,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(5,'run_dravcpyz07cr',NULL,NULL,'acme/是','approval','1','e680adad4df94ae20828','approval',NULL,NULL,'waiting','{"usage":[10,5,1,0,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',6,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(6,'run_jws7ftsv5330',NULL,NULL,'acme/是','reconcile','1','ffa7aae16831ed679ece','reconcile',NULL,NULL,'waiting','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0,"uncertain":[{"name":"wire","arguments":{"amount":1},"risk":"low","idempotency_key":"run_jws7ftsv5330-w7pky6w91","may_be_running":false}]}',8,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(7,'run_2qh5xnmdpg5f',NULL,NULL,'acme/是','tree','1','51cce5cf36165cee2945','tree',NULL,NULL,'waiting','{"usage":[30,15,3,2,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',14,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(8,'run_wn3r6ne4a8y6',7,'run_2qh5xnmdpg5f','acme/是','child','1','51cce5cf36165cee2945','Help',NULL,NULL,NULL,'{"usage":[20,10,2,1,false,0,0,null]}',0,0,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(9,'run_6nx3z7c4nn4d',7,'run_wn3r6ne4a8y6','acme/是','leaf','1','e680adad4df94ae20828','Help',NULL,NULL,NULL,'{"usage":[10,5,1,0,false,0,0,null]}',0,0,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(10,'run_8682vx81zqsm',NULL,NULL,'acme/是','plan','1','da980307ff7a199731e1','plan',NULL,NULL,'waiting','{"usage":[30,15,3,3,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0,"plan":[["Build",true],["Ship",false]]}',17,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(11,'run_ccs1x491fc1h',NULL,NULL,'acme/是','edited','1','e680adad4df94ae20828','edited',NULL,NULL,'ready','{"usage":[10,5,1,0,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',8,1,NULL,1798156800000000,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(12,'run_y3zcjkvxzeqm',NULL,NULL,'acme/是','granted','1','e680adad4df94ae20828','granted',NULL,NULL,'completed','{"usage":[20,10,2,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',16,2,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,1798156800000000);
INSERT INTO "purra_runs" VALUES(13,'run_bck9zxxgckx8',NULL,NULL,'acme/是','cancelled','1','1ff5233c53d3d8bdf091','cancelled',NULL,NULL,'cancelled','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',9,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,1798156800000000);
INSERT INTO "purra_runs" VALUES(14,'run_463swenz0fr0',NULL,NULL,'acme/是','chat','1','1ff5233c53d3d8bdf091','Hi','talk',1,'completed','{"usage":[10,5,1,0,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',6,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,1798156800000000);
INSERT INTO "purra_runs" VALUES(15,'run_4xaznev4n92h',NULL,NULL,'acme/是','chat','1','1ff5233c53d3d8bdf091','chat','talk',2,'waiting','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',7,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(16,'run_6r2mrhc6gsy7',NULL,NULL,'acme/是','ready','1','1ff5233c53d3d8bdf091','ready',NULL,NULL,'ready','{"usage":[0,0,0,0,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',1,0,NULL,1798156800000000,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(17,'run_m7trvb13w4xv',NULL,NULL,'acme/是','failed','1','1ff5233c53d3d8bdf091','failed',NULL,NULL,'failed','{"usage":[0,0,1,0,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0,"error":{"code":"model_error","message":"The model raised RuntimeError(''The provider is down.'')."}}',5,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,1798156800000000);
INSERT INTO "purra_runs" VALUES(18,'run_0kr4arm1q9ps',NULL,NULL,'acme/是','stopped','1','1ff5233c53d3d8bdf091','stopped',NULL,NULL,'stopped','{"usage":[2,2,1,0,true,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',6,1,NULL,NULL,0,NULL,NULL,NULL,1798156800000000,NULL);
INSERT INTO "purra_runs" VALUES(19,'run_xdne017nst9d',NULL,NULL,'acme/是','crashed','1','ffa7aae16831ed679ece','crashed',NULL,NULL,'running','{"usage":[10,5,1,1,false,0,0,null],"limits":{"max_model_calls":100,"on_exhausted":"fail"},"active_time":0}',5,1,'proc_trq2r1dgdmth:17',1798156830000000,0,NULL,NULL,NULL,1798156800000000,NULL);
CREATE UNIQUE INDEX purra_grants_by_tool ON purra_grants (scope, preset_id, tool);
CREATE INDEX purra_runs_by_due ON purra_runs (due_at) WHERE due_at IS NOT NULL;
CREATE UNIQUE INDEX purra_runs_by_id ON purra_runs (id);
CREATE INDEX purra_runs_by_root ON purra_runs (root) WHERE root IS NOT NULL;
CREATE INDEX purra_runs_by_runnable ON purra_runs (runnable_at) WHERE runnable_at IS NOT NULL;
CREATE INDEX purra_runs_by_scope ON purra_runs (scope, status, num) WHERE root IS NULL;
CREATE INDEX purra_runs_by_status ON purra_runs (status, num) WHERE root IS NULL;
CREATE UNIQUE INDEX purra_runs_by_turn ON purra_runs (scope, conversation, turn) WHERE conversation IS NOT NULL;
CREATE UNIQUE INDEX purra_runs_one_live_turn ON purra_runs (scope, conversation) WHERE conversation IS NOT NULL AND ended_at IS NULL;
CREATE INDEX purra_requests_by_due ON purra_requests (due_at) WHERE due_at IS NOT NULL;
CREATE UNIQUE INDEX purra_requests_by_id ON purra_requests (id);
CREATE INDEX purra_requests_by_root ON purra_requests (root_id, state);
CREATE INDEX purra_requests_by_scope ON purra_requests (scope, state, num);
CREATE INDEX purra_requests_by_state ON purra_requests (state, num);
CREATE INDEX purra_deliveries_by_due ON purra_deliveries (receiver_id, due_at, num);
CREATE UNIQUE INDEX purra_deliveries_by_id ON purra_deliveries (receiver_id, id);
CREATE INDEX purra_deliveries_by_request ON purra_deliveries (request_id);
CREATE INDEX purra_deliveries_by_run ON purra_deliveries (run_id);
COMMIT;
