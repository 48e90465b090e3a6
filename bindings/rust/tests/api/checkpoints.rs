use shardwise::{
    Checkpoint, Code, Conversion, DType, Error, Function, Layout, Mesh, ReshardOptions,
    RestoreOptions, Result, Rules, Split, Tensor, Value, Variable, load_state, restore,
    restore_with, save,
};

use crate::{Folder, assert_fails, numbered};

#[test]
fn state_is_restored_onto_another_layout() -> Result<()> {
    let folder = Folder::new("restore")?;
    let table = |mesh, spec, initializer: Value| {
        Variable::sharded(
            &Layout::parse(&Mesh::parse(mesh)?, spec)?,
            DType::I32,
            &[4, 3],
            initializer,
        )
    };
    let state =
        |table: &Variable, step: i64| Value::dict([("table", table.into()), ("step", step.into())]);
    let (rows, columns) =
        (table("x=2", "x,-", numbered(&[4, 3])?.into())?, table("x=3", "-,x", Value::None)?);
    save(folder.0.join("state"), state(&rows, 7))?;
    let restored: Value = restore(folder.0.join("state"), state(&columns, 0))?;
    assert_eq!(restored.field::<i64>("step")?, 7);
    assert_eq!(columns.components()?[2].read_value()?.to_vec::<i32>()?, [2, 5, 8, 11]);
    assert_fails(
        restore::<Value>(folder.0.join("absent"), state(&columns, 0)),
        Code::NotFound,
        "absent",
    );
    Ok(())
}

#[test]
fn a_file_is_resharded_and_verified() -> Result<()> {
    let folder = Folder::new("reshard")?;
    let (file, shards) = (folder.0.join("whole.safetensors"), folder.0.join("shards"));
    save(&file, Value::dict([("w", numbered(&[5, 2])?.into())]))?;
    let (whole, mesh) = (Checkpoint::open(&file)?, Mesh::parse("tp=2")?);
    let options = ReshardOptions {
        rules: Some(Rules::new(&mesh, &["w=tp,-"], Split::Ceil)?),
        ..Default::default()
    };

    let stop = Function::new(|_: (i64, i64)| Err::<(), _>(Error::new(Code::Cancelled, "enough")))?;
    assert_fails(
        whole.reshard(&shards, &ReshardOptions { progress: Some(stop), ..options.clone() }),
        Code::Cancelled,
        "enough",
    );
    whole.reshard(&shards, &options)?;
    assert_fails(whole.reshard(&shards, &options), Code::AlreadyExists, "");

    let sharded = Checkpoint::open(&shards)?;
    assert_eq!(sharded.verify(Some(&whole))?.field::<i64>("bytes")?, 40);
    assert_eq!(
        sharded
            .describe()?
            .field::<Value>("tensors")?
            .field::<Value>("w")?
            .field::<String>("layout")?,
        "tp~ceil,-"
    );
    let columns = sharded.read_sharded("w", &Layout::parse(&mesh, "-,tp")?)?;
    assert_eq!(columns.component(1)?.to_vec::<i32>()?, [1, 3, 5, 7, 9]);
    assert_fails(sharded.read("v"), Code::NotFound, "v");
    Ok(())
}

#[test]
fn a_state_comes_back_without_a_template() -> Result<()> {
    let folder = Folder::new("load_state")?;
    let path = folder.0.join("state");
    save(&path, Value::dict([("opt", (0.5, "adam", ()).into())]))?;
    let state: Value = load_state(&path)?;
    assert_eq!(state.field::<(f64, String, ())>("opt")?, (0.5, "adam".into(), ()));

    let fresh = Value::dict([("opt", Value::None)]);
    let mut options = RestoreOptions::default();
    let (_, warnings) = restore_with::<Value>(&path, &fresh, &options)?;
    assert!(warnings[0].contains("'opt.0', 'opt.1'"), "{warnings:?}");
    options.strict = true;
    assert_fails(restore_with::<Value>(&path, &fresh, &options), Code::InvalidArgument, "opt.0");
    Ok(())
}

#[test]
fn a_model_is_cast_renamed_and_dealt_out() -> Result<()> {
    let folder = Folder::new("convert")?;
    let (file, stages) = (folder.0.join("whole.safetensors"), folder.0.join("stages"));
    let weight = || Tensor::zeros(DType::F32, &[2]).map(Value::from);
    save(&file, Value::dict([("h.0.w", weight()?), ("h.1.w", weight()?)]))?;
    let rules = Rules::new(&Mesh::parse("pp=2")?, &[], Split::Even)?;
    let options = ReshardOptions { rules: Some(rules), ..Default::default() };
    let conversion = Conversion::default()
        .cast(DType::BF16)
        .cast_matching("*.1.*", DType::F16)
        .rename("w", "weight")
        .stages("pp")
        .strict(true);
    let whole = Checkpoint::open(&file)?;
    assert_fails(
        whole.convert(&stages, &conversion.clone().experts("ep"), &options),
        Code::InvalidArgument,
        "ep",
    );
    whole.convert(&stages, &conversion, &options)?;

    assert_eq!(Checkpoint::open(&stages)?.read("h.0.weight")?.dtype()?, DType::BF16);
    let last = Checkpoint::open(stages.join("shard-00002-of-00002.safetensors"))?;
    assert_eq!(last.read("h.1.weight")?.dtype()?, DType::F16);
    assert_fails(last.read("h.0.weight"), Code::NotFound, "h.0.weight");
    assert!(Rules::shipped()?.field::<Value>("gpt2")?.field::<String>("text")?.contains("c_attn"));
    Ok(())
}

#[test]
fn a_save_in_the_background_has_the_state_of_its_start() -> Result<()> {
    let folder = Folder::new("background")?;
    let (path, variable) = (folder.0.join("state"), Variable::new(&numbered(&[3])?)?);
    let mut options = shardwise::SaveOptions::default();
    options.metadata.insert("note".into(), "first".into());
    assert!(!shardwise::checkpoint_exists(&path)?);
    let saving = shardwise::start_save(&path, Value::dict([("w", (&variable).into())]), &options)?;
    variable.assign_add(&numbered(&[3])?)?;
    saving.wait()?;
    assert!(saving.is_done() && shardwise::checkpoint_exists(&path)?);
    let saved = Checkpoint::open(&path)?;
    assert_eq!(saved.read("w")?.to_vec::<i32>()?, [0, 1, 2]);
    assert_eq!(saved.describe()?.field::<Value>("metadata")?.field::<String>("note")?, "first");

    drop(shardwise::start_save("ftp://host/file", 1, &options)?);
    assert_fails(shardwise::wait_for_saves(), Code::Unimplemented, "the earlier save");
    shardwise::save_with(&path, 2, &options)
}
