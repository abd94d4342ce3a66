import json
import re

from shunt.config.presets import PRESETS
from shunt.config.settings import RouterSettings
from tests.support.configs import configured, run_shunt, write_config


def test_with_no_keys_the_files_change_nothing(tmp_path):
    assert "no API key" in run_shunt(tmp_path, "init").output
    config = configured(tmp_path)
    assert (config.settings, config.custom_pool) == (RouterSettings(), None)


def test_the_pool_is_made_from_the_keys_found_and_no_key_is_written(tmp_path):
    write_config(tmp_path, dotenv="ZAI_API_KEY=first-secret")
    result = run_shunt(tmp_path, "init", DEEPSEEK_API_KEY="second-secret", GROQ_API_KEY="")
    assert {model.provider.name for model in configured(tmp_path).custom_pool.models} == {"deepseek", "zai"}
    assert "-secret" not in result.output + "".join(file.read_text() for file in (tmp_path / "config").glob("*.yaml"))


def test_every_suggested_model_has_a_price(tmp_path):
    keys = {preset.api_key_env_var: "dummy" for preset in PRESETS.values() if preset.api_key_env_var}
    run_shunt(tmp_path, "init", **keys)
    models = configured(tmp_path).custom_pool.models
    assert {model.provider.api_key_env_var for model in models} == set(keys)
    assert [model.name for model in models if model.pricing is None] == []


def test_the_commented_settings_are_the_defaults(tmp_path):
    run_shunt(tmp_path, "init")
    uncommented = re.sub(r"(?m)^( +)# ", r"\1", (tmp_path / "config" / "router.yaml").read_text())
    config = configured(tmp_path, router=uncommented)
    assert config.settings == RouterSettings()
    assert all(source != "default" for key, source in config.sources.items() if key.startswith("router."))


def test_the_judge_is_offered_and_is_off_unless_accepted(tmp_path):
    assert "router.judge.model" in run_shunt(tmp_path, "init").output
    assert "set router.judge.model" in run_shunt(tmp_path, "init", "--judge").output
    assert configured(tmp_path).settings.judge.model is None
    (tmp_path / "config" / "router.yaml").unlink()
    run_shunt(tmp_path, "init", "--judge")
    assert configured(tmp_path).settings.judge.model == "cheapest"


def test_an_existing_file_is_kept(tmp_path):
    write_config(tmp_path, models="mine: [")
    result = json.loads(run_shunt(tmp_path, "init", "--json", ZAI_API_KEY="dummy").output)
    assert (tmp_path / "config" / "models.yaml").read_text() == "mine: ["
    assert result["kept"] == [str(tmp_path / "config" / "models.yaml")]
    assert result["written"] == [str(tmp_path / "config" / "router.yaml")]


def test_a_key_that_is_found_after_the_files_were_written_is_said_to_be_unused(tmp_path):
    run_shunt(tmp_path, "init")
    assert "The list of models is unchanged" in run_shunt(tmp_path, "init", ZAI_API_KEY="dummy").output


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "config").write_text("a file")
    result = run_shunt(tmp_path, "init")
    assert result.exit_code == 2 and str(tmp_path / "config") in result.output
