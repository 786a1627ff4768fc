"""Java and Maven: the user's own where they will do, since those carry the user's certificates and mirrors."""

import os
import re
import shutil
import ssl
from functools import partial
from pathlib import Path

from foreshock.services.cache import fetch_failure, fetch_once, install_conda, user_cache
from foreshock.services.child import run_child
from foreshock.services.sharing import last_lines
from records.errors import ForeshockError

OLDEST_JAVA = 17
FETCHED_JAVA = 21
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>foreshock</groupId><artifactId>jars</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def find_java() -> Path:
    """Returns the `java` on the PATH if it is recent enough, or else one from conda-forge."""
    java = shutil.which("java")
    if java and _major_version(java) >= OLDEST_JAVA:
        return Path(java).absolute()
    return _conda_tools() / "lib" / "jvm" / "bin" / "java"


def copy_jars(title: str, artifacts: list[str], folder: Path) -> None:
    """Has Maven put `artifacts` (each GROUP:NAME:VERSION), and all that they need, in `folder/jars`."""
    (folder / "pom.xml").write_text(POM.format("".join(DEPENDENCY.format(*each.split(":")) for each in artifacts)))
    maven = shutil.which("mvn") or _conda_tools() / "bin" / "mvn"
    java = find_java()
    environment = dict(os.environ)
    if java.is_relative_to(user_cache()):
        environment["JAVA_HOME"] = str(java.parents[1])
        environment["MAVEN_OPTS"] = " ".join([*_trust_system_certificates(folder), os.getenv("MAVEN_OPTS", "")])
    # Without --update-snapshots, Maven remembers for a day that an artifact could not be had.
    options = ["--batch-mode", "--quiet", "--update-snapshots", "--strict-checksums", "-DoutputDirectory=jars"]
    status, output = run_child([maven, *options, COPY_JARS], cwd=folder, env=environment)
    if status:
        raise fetch_failure(title, "Maven Central", last_lines(output))


def _trust_system_certificates(folder: Path) -> list[str]:
    """Returns the options that make a Java run in `folder` trust what this machine trusts, a company's proxy say."""
    certificates = ssl.get_default_verify_paths().cafile
    if not certificates:
        return []
    export = ["pkcs12", "-export", "-nokeys", "-jdktrust", "anyExtendedKeyUsage", "-passout", "pass:public"]
    status, output = run_child(
        [_conda_tools() / "bin" / "openssl", *export, "-in", certificates, "-out", folder / "trusted.p12"]
    )
    if status:
        raise ForeshockError(f"The certificates in {certificates} cannot be read:\n{last_lines(output)}")
    return ["-Djavax.net.ssl.trustStore=trusted.p12", "-Djavax.net.ssl.trustStorePassword=public"]


def _major_version(java: str) -> int:
    _, output = run_child([java, "-version"])
    version = re.search(r'version "(\d+)', output)
    return int(version[1]) if version else 0


def _conda_tools() -> Path:
    title = f"Java {FETCHED_JAVA} and Maven"
    install = partial(install_conda, title, [f"openjdk {FETCHED_JAVA}.*", "maven 3.*", "openssl >=3.2"])
    return fetch_once(title, user_cache() / f"java-{FETCHED_JAVA}", install)
