//! The variables, types and methods that are harmless. Names match in any letter case.

/// What a variable stands for in an argument.
const VALUES: &[(&str, &str)] = &[
    ("true", "$true"),
    ("false", "$false"),
    ("home", "~"),
    ("env:userprofile", "~"),
    ("env:appdata", r"~\AppData\Roaming"),
    ("env:localappdata", r"~\AppData\Local"),
    ("env:temp", r"~\AppData\Local\Temp"),
    ("env:tmp", r"~\AppData\Local\Temp"),
    ("env:onedrive", r"~\OneDrive"),
    ("env:public", r"C:\Users\Public"),
    ("env:systemdrive", "C:"),
    ("env:homedrive", "C:"),
    ("env:systemroot", r"C:\Windows"),
    ("env:windir", r"C:\Windows"),
    ("env:programdata", r"C:\ProgramData"),
    ("env:allusersprofile", r"C:\ProgramData"),
    ("env:programfiles", r"C:\Program Files"),
    ("env:programfiles_x86", r"C:\Program Files (x86)"),
    ("env:computername", "localhost"),
    ("env:username", "user"),
    ("env:userdomain", "domain"),
    ("env:userdnsdomain", "domain"),
];

const READABLE: &str = "_ psitem null ? psversiontable psedition psculture psuiculture pshome pwd pid profile matches \
    lastexitcode iswindows env:path env:pathext env:psmodulepath env:os env:logonserver env:sessionname \
    env:clientname env:homepath env:comspec env:processor_architecture env:processor_identifier \
    env:number_of_processors";

/// With those that start with `PS` or end in `Preference`, the variables that PowerShell itself sets or obeys.
const AUTOMATIC: &str = "args consolefilename enabledexperimentalfeatures error errorview event eventargs \
    eventsubscriber executioncontext foreach formatenumerationlimit host input iscoreclr islinux ismacos \
    myinvocation nestedpromptlevel ofs outputencoding sender shellid stacktrace switch this transcript";

const KEYWORDS: &str = "if elseif else foreach for while do until switch try catch finally trap function filter \
    param begin process end return throw exit break continue";

/// A cast runs the type's constructor, and `[IO.StreamWriter]'x'` empties a file.
const CASTS: &str = "int int32 int64 long uint32 uint64 double decimal float single bool byte char string datetime \
    timespan version pscustomobject ordered array";

const STATIC_MEMBERS: &str = "datetime::now datetime::utcnow datetime::today datetime::parse datetime::fromfiletime \
    timespan::fromseconds timespan::frommilliseconds timespan::fromminutes string::join string::isnullorempty \
    string::isnullorwhitespace environment::osversion environment::machinename environment::username \
    environment::userdomainname environment::is64bitoperatingsystem environment::is64bitprocess \
    environment::processorcount environment::tickcount environment::tickcount64 environment::version \
    environment::newline timezoneinfo::local";

/// Harmless on any object. `Replace` is not: on a file, it overwrites another.
const METHODS: &str = "tostring tolower toupper trim trimstart trimend split substring startswith endswith contains \
    indexof lastindexof padleft padright adddays addhours addminutes addseconds addmonths addyears subtract \
    tolocaltime touniversaltime toshortdatestring toshorttimestring tolongdatestring converttodatetime where";

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(name))
}

pub(super) fn value(variable: &str) -> Option<&'static str> {
    VALUES.iter().find(|(name, _)| name.eq_ignore_ascii_case(variable)).map(|(_, value)| *value)
}

pub(super) fn is_readable(variable: &str) -> bool {
    value(variable).is_some() || lists(READABLE, variable)
}

/// Whether setting it changes nothing else.
pub(super) fn is_assignable(variable: &str) -> bool {
    let name = variable.to_ascii_lowercase();
    let is_special =
        ["ps", "maximum", "logcommand", "logengine", "logprovider"].iter().any(|start| name.starts_with(start))
            || name.ends_with("preference");
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    lists("null erroractionpreference progresspreference", &name)
        || is_plain && !is_special && !is_readable(&name) && !lists(AUTOMATIC, &name)
}

pub(super) fn is_keyword(word: &str) -> bool {
    lists(KEYWORDS, word)
}

pub(super) fn changes_folder(command: &str) -> bool {
    lists("set-location cd chdir sl push-location pushd", command)
}

fn short(type_name: &str) -> String {
    let name = type_name.trim_matches(['[', ']']).to_ascii_lowercase();
    name.strip_prefix("system.").unwrap_or(&name).to_owned()
}

pub(super) fn is_cast(type_name: &str) -> bool {
    lists(CASTS, &short(type_name))
}

pub(super) fn is_static_member(type_name: &str, member: &str) -> bool {
    let type_name = short(type_name);
    type_name == "math" && lists("round floor ceiling truncate abs min max pow sqrt pi", member)
        || lists(STATIC_MEMBERS, &format!("{type_name}::{member}"))
}

pub(super) fn is_method(name: &str) -> bool {
    lists(METHODS, name)
}

/// In Windows PowerShell, a process's `StartInfo` holds the environment.
pub(super) fn is_secret_property(name: &str) -> bool {
    lists("startinfo environment environmentvariables credential password privatekey recoverypassword", name)
}
