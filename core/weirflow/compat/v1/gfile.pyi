from weirflow.formats.gfile import GFile as GFile
from weirflow.formats.gfile import GFile as _FastGFile_
from weirflow.formats.gfile import GFile as _Open_
from weirflow.formats.gfile import copy as _Copy_
from weirflow.formats.gfile import exists as _Exists_
from weirflow.formats.gfile import glob as _Glob_
from weirflow.formats.gfile import isdir as _IsDirectory_
from weirflow.formats.gfile import listdir as _ListDirectory_
from weirflow.formats.gfile import makedirs as _MakeDirs_
from weirflow.formats.gfile import remove as _Remove_
from weirflow.formats.gfile import rename as _Rename_
from weirflow.formats.gfile import rmtree as _DeleteRecursively_

Copy = _Copy_
DeleteRecursively = _DeleteRecursively_
Exists = _Exists_
FastGFile = _FastGFile_
Glob = _Glob_
IsDirectory = _IsDirectory_
ListDirectory = _ListDirectory_
MakeDirs = _MakeDirs_
Open = _Open_
Remove = _Remove_
Rename = _Rename_
