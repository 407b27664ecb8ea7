from weirflow import *
